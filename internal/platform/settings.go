package platform

import (
	"cmp"
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/windlass-cd/windlass/internal/manifest"
	"github.com/windlass-cd/windlass/internal/resource"
)

// settings reads a Secret that something else owns. Its errors name keys, never values.
type settings struct {
	name string
	data map[string][]byte
	// unread is true if the cluster cannot be asked.
	unread bool
	err    error
}

// settings reads a Secret with the rights of the moment.
func (b *build) settings(namespace, name string) *settings {
	s := &settings{name: "Secret " + namespace + "/" + name, unread: b.options.Live == nil}
	s.data = b.read(Read{APIVersion: "v1", Kind: "Secret", Namespace: namespace, Name: name})
	if s.unread {
		b.out.Preview = true
	} else if s.data == nil {
		s.err = fmt.Errorf("%s %w", s.name, errMissing)
	}
	return s
}

// provided reads a Secret that the Environment names.
func (b *build) provided(ref *manifest.SecretRef) *settings {
	defer b.asAgent()()
	return b.settings(cmp.Or(ref.Namespace, b.env.Namespace), ref.Name)
}

func (s *settings) fail(format string, args ...any) {
	s.err = cmp.Or(s.err, fmt.Errorf("%s: %s", s.name, fmt.Sprintf(format, args...)))
}

// optional returns the value of the first of the keys that has one. The newline
// that echo and editors leave at its end is no part of it.
func (s *settings) optional(keys ...string) string {
	for _, key := range keys {
		value := strings.TrimRight(string(s.data[key]), "\r\n")
		if !utf8.ValidString(value) {
			s.fail("the key %s is not text", key)
		} else if value != "" {
			return value
		}
	}
	return ""
}

func (s *settings) text(keys ...string) string {
	if s.unread {
		return resource.Unknown
	}
	value := s.optional(keys...)
	if value == "" {
		s.fail("has no key %s", keys[0])
	}
	return value
}

func (s *settings) port(usual int32, keys ...string) int32 {
	return s.parsePort(keys[0], s.optional(keys...), usual)
}

func (s *settings) parsePort(key, text string, usual int32) int32 {
	if text == "" {
		return usual
	}
	port, err := strconv.ParseUint(strings.TrimSpace(text), 10, 16)
	if err != nil || port == 0 {
		s.fail("the key %s holds no valid port", key)
	}
	return int32(port)
}

func (s *settings) flag(usual bool, key string) bool {
	text := s.optional(key)
	if text == "" {
		return usual
	}
	on, err := strconv.ParseBool(text)
	if err != nil {
		s.fail("the key %s must be true or false", key)
	}
	return on
}

// endpoint reads an http or https address; a bare host means https.
func (s *settings) endpoint(key string) (host string, port int32, tls bool, path string) {
	text := s.text(key)
	if s.unread {
		return text, 443, true, ""
	}
	if !strings.Contains(text, "://") {
		text = "https://" + text
	}
	u, err := url.Parse(text)
	if err != nil || u.Hostname() == "" || u.Scheme != "http" && u.Scheme != "https" {
		s.fail("the key %s holds no http or https address", key)
		return "", 0, false, ""
	}
	port, tls = 80, u.Scheme == "https"
	if tls {
		port = 443
	}
	return u.Hostname(), s.parsePort(key, u.Port(), port), tls, strings.TrimSuffix(u.EscapedPath(), "/")
}
