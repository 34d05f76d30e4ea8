// Package remote speaks git's protocol to a server, over HTTP or SSH.
//
// It uses go-git's encodings but not its transports, which are registered
// globally, cannot cancel an SSH handshake and leave out multi_ack.
package remote

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"strings"
	"sync"
	"time"
	"unicode"

	"golang.org/x/text/encoding"
	utf "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	// DefaultTimeout is how long a server may stay silent.
	DefaultTimeout = 30 * time.Second
	// maxSession ends a transfer that trickles for ever.
	maxSession = 30 * time.Minute
)

// The causes that errors wrap.
var (
	ErrUnreachable  = errors.New("cannot reach the server")
	ErrCredential   = errors.New("access denied")
	ErrNoRepository = errors.New("no such repository")
	ErrHostKey      = errors.New("the server's identity is not trusted")
)

// Auth says how to reach and log in to a server. Files are read for each
// connection, so that they can rotate.
type Auth struct {
	// Token is an access token or password. TokenFile wins over it, and both
	// over a password in the URL.
	Token, TokenFile string
	// Username goes with the token. The default suits most forges.
	Username string
	// CAFile has PEM certificates to trust besides the system's.
	CAFile string
	// Proxy is an http, https or socks5 URL. Without it, HTTP obeys
	// HTTPS_PROXY, HTTP_PROXY and NO_PROXY.
	Proxy string
	// SSHKeyFile is a private key. Without it the SSH agent and the usual
	// files in ~/.ssh are tried.
	SSHKeyFile, SSHPassphraseFile string
	// KnownHostsFile replaces the user's and the system's known hosts.
	KnownHostsFile string
}

// String keeps secrets out of anything that prints an Auth.
func (Auth) String() string { return "(git credentials)" }

// GoString does the same for the %#v verb.
func (a Auth) GoString() string { return a.String() }

// Remote is a repository on a server, safe for concurrent use.
type Remote struct {
	address Address
	auth    Auth
	proxy   *url.URL
	timeout time.Duration

	mu     sync.Mutex
	client *httpClient
}

// New checks the settings. It makes no connection.
func New(address Address, auth Auth, timeout time.Duration) (*Remote, error) {
	r := &Remote{address: address, auth: auth, timeout: cmp.Or(timeout, DefaultTimeout)}
	if auth.Proxy == "" {
		return r, nil
	}
	if !strings.Contains(auth.Proxy, "://") {
		auth.Proxy = "http://" + auth.Proxy
	}
	u, err := url.Parse(auth.Proxy)
	if err != nil || u.Hostname() == "" || strings.Trim(u.Path, "/")+u.RawQuery+u.Fragment != "" || proxyPort(u.Scheme) == "" {
		return nil, errors.New("--git-proxy is not an http, https or socks5 URL")
	}
	r.proxy = u
	return r, nil
}

// Close drops idle connections.
func (r *Remote) Close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.client != nil {
		r.client.CloseIdleConnections()
	}
}

// conn carries one conversation: the server's refs, then at most one request.
type conn interface {
	advertisement() (io.Reader, error)
	request(body []byte) (io.Reader, error)
	// close hangs up, and may find a better explanation for a failure.
	close(failure error) error
}

// Session is a connection to a server that has just listed its refs.
type Session struct {
	Refs
	conn     conn
	ctx      context.Context
	watchdog *time.Timer
	timeout  time.Duration
	secrets  []string
}

// Download calls use with a Session that can Fetch once.
func (r *Remote) Download(ctx context.Context, use func(*Session) error) error {
	return r.session(ctx, "git-upload-pack", use)
}

func (r *Remote) session(parent context.Context, service string, use func(*Session) error) (err error) {
	ctx, stop := context.WithTimeoutCause(parent, maxSession, fmt.Errorf("%w: not done after %s", ErrUnreachable, maxSession))
	defer stop()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	s := &Session{ctx: ctx, timeout: r.timeout}
	s.watchdog = time.AfterFunc(r.timeout, func() { cancel(fmt.Errorf("%w: no answer for %s", ErrUnreachable, r.timeout)) })
	defer s.watchdog.Stop()
	s.hideUser(r.address.user)
	if r.proxy != nil {
		s.hideUser(r.proxy.User)
	}
	defer func() {
		if s.conn != nil {
			err = s.conn.close(err)
		}
		if err != nil && ctx.Err() != nil {
			err = context.Cause(ctx)
		}
		if errors.Is(err, ErrUnreachable) {
			r.Close() // A pooled connection may be the dead one.
		}
		if err != nil {
			err = &cleanError{s.clean(err.Error()), err}
		}
	}()
	if r.address.Scheme == "ssh" {
		s.conn, err = r.dialSSH(s, service)
	} else {
		s.conn, err = r.dialHTTP(s, service)
	}
	if err != nil {
		return err
	}
	body, err := s.conn.advertisement()
	if err != nil {
		return err
	}
	if s.Refs, err = readRefs(s.watched(body)); err != nil {
		return err
	}
	s.watchdog.Stop()
	return use(s)
}

// exchange sends the request and has read consume the answer.
func (s *Session) exchange(request []byte, read func(*bufio.Reader) error) error {
	s.watchdog.Reset(s.timeout)
	defer s.watchdog.Stop()
	body, err := s.conn.request(request)
	if err != nil {
		return err
	}
	return read(s.watched(body))
}

func (s *Session) watched(r io.Reader) *bufio.Reader {
	return bufio.NewReaderSize(watchedReader{r, s}, 32<<10)
}

type watchedReader struct {
	r io.Reader
	s *Session
}

func (w watchedReader) Read(p []byte) (int, error) {
	n, err := w.r.Read(p)
	w.s.watchdog.Reset(w.s.timeout)
	if err != nil && !errors.Is(err, io.EOF) {
		err = fmt.Errorf("%w: %w", ErrUnreachable, err)
	}
	return n, err
}

func (s *Session) hideUser(user *url.Userinfo) {
	if password, ok := user.Password(); ok {
		s.hide(user.Username(), password)
	}
}

func (s *Session) hide(user, secret string) {
	if secret != "" {
		s.secrets = append(s.secrets, basic(user, secret), base64.StdEncoding.EncodeToString([]byte(secret)), url.QueryEscape(secret), secret)
	}
}

// clean makes text, which may be the server's, one short line with no secret
// and nothing that a terminal would act on.
func (s *Session) clean(text string) string {
	for _, secret := range s.secrets {
		text = strings.ReplaceAll(text, secret, "***")
	}
	words := strings.FieldsFunc(text, func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) })
	line := []rune(strings.Join(words, " "))
	if len(line) > 500 {
		line = append(line[:500], '…')
	}
	return string(line)
}

// cleanError matches what its cause matches, but does not give out the cause's text.
type cleanError struct {
	text  string
	cause error
}

func (e *cleanError) Error() string        { return e.text }
func (e *cleanError) Is(target error) bool { return errors.Is(e.cause, target) }
func (e *cleanError) As(target any) bool   { return errors.As(e.cause, target) }

// ReadText reads a file that a person saved, whatever their editor or shell did
// about byte order marks, UTF-16 and line ends.
func ReadText(name string) ([]byte, error) {
	data, err := os.ReadFile(name)
	if err == nil {
		data, _, err = transform.Bytes(utf.BOMOverride(encoding.Nop.NewDecoder()), data)
	}
	return bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n")), err
}

// readFlagFile leaves the name out if it is not a file's, because then it may
// be the secret itself, given to the wrong flag.
func readFlagFile(flag, name string) ([]byte, error) {
	data, err := ReadText(name)
	if e, ok := errors.AsType[*os.PathError](err); ok && (!strings.ContainsAny(name, `/\`) || strings.Contains(name, "\n")) {
		err = e.Err
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %s", flag, err.Error())
	}
	return data, nil
}
