package source

import (
	"context"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"
	"golang.org/x/crypto/ssh/knownhosts"

	"github.com/windlass-cd/windlass/test/sandbox/gitserver"
)

func standIn(t *testing.T, handler http.HandlerFunc) string {
	s := httptest.NewServer(handler)
	t.Cleanup(s.Close)
	return s.URL
}

func TestTokenIsReadAgainWhenItRotates(t *testing.T) {
	s, work := serve(t, gitserver.Options{TLS: true, Token: "first", Username: "deploy"})
	auth := Auth{TokenFile: file(t, "\ufefffirst\r\n"), Username: "deploy", CAFile: s.CAFile}
	r := follow(t, Options{URL: work.URL, Auth: auth})
	pull(t, r)
	s.SetToken("new")
	_, err := r.Head(t.Context())
	fails(t, err, ErrCredential, "401")
	check(t, os.WriteFile(auth.TokenFile, []byte("\xff\xfen\x00e\x00w\x00\r\x00\n\x00"), 0o600)) // As PowerShell saves it.
	pull(t, r)

	check(t, poll(t, Options{URL: strings.Replace(work.URL, "//", "//deploy:new@", 1), Auth: Auth{CAFile: s.CAFile}}))
	fails(t, poll(t, Options{URL: work.URL, Auth: Auth{CAFile: s.CAFile}}), ErrCredential, "--git-token-file")
	fails(t, poll(t, Options{URL: work.URL}), ErrHostKey, "--git-ca-file")
	fails(t, poll(t, Options{URL: work.URL, Auth: Auth{CAFile: file(t, "text")}}), nil, "no PEM certificate")
	fails(t, poll(t, Options{URL: work.URL, Auth: Auth{TokenFile: file(t, "\n")}}), nil, "is empty")
}

func TestCredentialsNeverShow(t *testing.T) {
	const secret = "canary-4711"
	url := standIn(t, func(w http.ResponseWriter, r *http.Request) {
		user, password, _ := r.BasicAuth()
		http.Error(w, fmt.Sprintf("\x1b[31mno\n%s %s %s", user, password, r.Header.Get("Authorization")), http.StatusForbidden)
	})
	with := func(userinfo string) string { return strings.Replace(url, "//", "//"+userinfo+"@", 1) + "/r.git" }
	for _, options := range []Options{
		{URL: url, Auth: Auth{Token: secret}},
		{URL: url, Auth: Auth{TokenFile: file(t, secret)}},
		{URL: url, Auth: Auth{TokenFile: secret}},
		{URL: with("me:" + secret)},
		{URL: with(secret)},
		{URL: with("me:" + secret + "%zz")},
		{URL: with("me:1/" + secret)},
		{URL: url + "/r.git?token=" + secret},
		{URL: url, Auth: Auth{Proxy: with("me:" + secret)}},
	} {
		r, err := Open(options)
		shown := DisplayURL(options.URL) + fmt.Sprintf("%v %+v %#v", options.Auth, options.Auth, options.Auth)
		if err == nil {
			_, err = r.Head(t.Context())
			shown += r.URL()
			check(t, r.Close())
		}
		fails(t, err, nil)
		for word := range strings.FieldsSeq(shown + " " + err.Error()) {
			decoded, _ := base64.StdEncoding.DecodeString(strings.Trim(word, "):"))
			if strings.Contains(word+string(decoded), secret) {
				t.Errorf("the secret shows in %q or %q", shown, err)
			}
		}
	}
}

func TestMovedRepositoryIsFollowedWithoutTheToken(t *testing.T) {
	s, work := serve(t, gitserver.Options{})
	s.SetHook(func(r *http.Request) { equal(t, r.Header.Get("Authorization"), "") })
	old := standIn(t, func(w http.ResponseWriter, r *http.Request) {
		http.Redirect(w, r, work.URL+"/info/refs?"+r.URL.RawQuery, http.StatusMovedPermanently)
	})
	pull(t, follow(t, Options{URL: old + "/old.git", Auth: Auth{Token: "s3cret"}}))
}

func TestLoginPageIsNotARepository(t *testing.T) {
	url := standIn(t, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "<html>Sign in</html>") })
	fails(t, poll(t, Options{URL: url}), nil, "login page")
}

func TestSilentServerMeetsTheDeadline(t *testing.T) {
	s, work := serve(t, gitserver.Options{SSH: true})
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	defer silent.Close()
	auth := Auth{SSHKeyFile: s.KeyFile, KnownHostsFile: s.KnownHostsFile}
	for _, scheme := range []string{"http", "ssh"} {
		url := scheme + "://" + silent.Addr().String() + "/r"
		fails(t, poll(t, Options{URL: url, Auth: auth, Timeout: 50 * time.Millisecond}), ErrUnreachable, "no answer for 50ms")
	}
	stalled := standIn(t, func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, "001e# service=git-upload-pack\n0000")
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
	})
	fails(t, poll(t, Options{URL: stalled, Timeout: 50 * time.Millisecond}), ErrUnreachable, "no answer")
	check(t, poll(t, Options{URL: work.URL}))
}

func TestProxyCarriesEveryProtocol(t *testing.T) {
	plain, _ := serve(t, gitserver.Options{})
	secure, _ := serve(t, gitserver.Options{TLS: true, SSH: true})
	var uses atomic.Int64
	proxy := standIn(t, func(w http.ResponseWriter, r *http.Request) {
		uses.Add(1)
		equal(t, r.Header.Get("Proxy-Authorization"), "Basic "+base64.StdEncoding.EncodeToString([]byte("me:pw")))
		if r.Method != http.MethodConnect {
			(&httputil.ReverseProxy{Rewrite: func(*httputil.ProxyRequest) {}}).ServeHTTP(w, r)
			return
		}
		server, err := net.Dial("tcp", r.Host)
		if err != nil {
			t.Error(err)
			return
		}
		client, _, _ := http.NewResponseController(w).Hijack()
		defer client.Close()
		fmt.Fprint(client, "HTTP/1.1 200 OK\r\n\r\n")
		go func() { _, _ = io.Copy(server, client); _ = server.Close() }()
		_, _ = io.Copy(client, server)
	})
	auth := Auth{Proxy: strings.Replace(proxy, "//", "//me:pw@", 1), CAFile: secure.CAFile, SSHKeyFile: secure.KeyFile, KnownHostsFile: secure.KnownHostsFile}
	for _, url := range []string{plain.URL("repo"), secure.URL("repo"), secure.SSHURL("repo")} {
		pull(t, follow(t, Options{URL: url, Auth: auth}))
		if uses.Swap(0) == 0 {
			t.Errorf("%s went around the proxy", url)
		}
	}
}

func TestKnownHosts(t *testing.T) {
	s, _ := serve(t, gitserver.Options{SSH: true})
	other := gitserver.New(t, gitserver.Options{SSH: true})
	host := knownhosts.Normalize(s.SSHAddress())
	line := func(name string, key ssh.PublicKey) string { return name + " " + string(ssh.MarshalAuthorizedKey(key)) }
	keys := s.HostKeys()
	for name, c := range map[string]struct{ file, refusal string }{
		"only ECDSA":       {line(host, keys[0]), ""},
		"only Ed25519":     {line(host, keys[1]), ""},
		"hashed":           {line(knownhosts.HashHostname(host), keys[1]), ""},
		"saved on Windows": {"\ufeff" + strings.TrimSpace(line(host, keys[1])) + "\r\n", ""},
		"empty":            {"", "is not in"},
		"another port":     {line(knownhosts.Normalize(other.SSHAddress()), keys[1]), "is not in"},
		"changed":          {line(host, other.HostKeys()[1]), "has changed to ssh-ed25519 " + ssh.FingerprintSHA256(keys[1])},
		"revoked":          {line(host, keys[1]) + line("@revoked *", keys[1]), "revoked"},
	} {
		t.Run(name, func(t *testing.T) {
			err := poll(t, Options{URL: s.SSHURL("repo"), Auth: Auth{SSHKeyFile: s.KeyFile, KnownHostsFile: file(t, c.file)}})
			if c.refusal == "" {
				check(t, err)
			} else {
				fails(t, err, ErrHostKey, c.refusal)
			}
		})
	}
}

func TestSSHDownloadEndsWithItsContext(t *testing.T) {
	s, _ := serve(t, gitserver.Options{SSH: true})
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	defer silent.Close()
	auth, commit := Auth{SSHKeyFile: s.KeyFile, KnownHostsFile: s.KnownHostsFile}, strings.Repeat("a", 40)
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	fails(t, follow(t, Options{URL: "ssh://" + silent.Addr().String() + "/r", Auth: auth}).Fetch(ctx, commit), context.DeadlineExceeded)
}

func TestSSHDownloadFailsAsAPollDoes(t *testing.T) {
	s, _ := serve(t, gitserver.Options{SSH: true})
	other := gitserver.New(t, gitserver.Options{SSH: true})
	fetch := func(name, key, knownHosts string) error {
		options := Options{URL: s.SSHURL(name), Auth: Auth{SSHKeyFile: key, KnownHostsFile: knownHosts}}
		return follow(t, options).Fetch(t.Context(), strings.Repeat("a", 40))
	}
	fails(t, fetch("none", s.KeyFile, s.KnownHostsFile), ErrNoRepository)
	fails(t, fetch("repo", other.KeyFile, s.KnownHostsFile), ErrCredential, "SHA256:")
	fails(t, fetch("repo", s.KeyFile, other.KnownHostsFile), ErrHostKey, "is not in")
	s.SetDown(true)
	fails(t, fetch("repo", s.KeyFile, s.KnownHostsFile), ErrUnreachable)
}

func TestSSHKeySources(t *testing.T) {
	s, _ := serve(t, gitserver.Options{SSH: true})
	home := t.TempDir()
	t.Setenv("HOME", home)
	t.Setenv("SSH_AUTH_SOCK", "")
	try := func(key, passphrase string) error {
		return poll(t, Options{URL: s.SSHURL("repo"), Auth: Auth{SSHKeyFile: key, SSHPassphraseFile: passphrase, KnownHostsFile: s.KnownHostsFile}})
	}
	text, err := os.ReadFile(s.KeyFile)
	check(t, err)
	key, err := ssh.ParseRawPrivateKey(text)
	check(t, err)
	block, err := ssh.MarshalPrivateKeyWithPassphrase(key, "", []byte("open sesame"))
	check(t, err)
	locked := file(t, string(pem.EncodeToMemory(block)))

	check(t, try(locked, file(t, "open sesame\r\n")))
	check(t, try(file(t, strings.ReplaceAll(strings.TrimSpace(string(text)), "\n", "\r\n")), ""))
	fails(t, try(locked, ""), nil, "set --ssh-passphrase-file")
	fails(t, try(locked, file(t, "guess")), nil, "wrong passphrase")
	fails(t, try(s.KnownHostsFile, ""), nil, "not a usable private key")
	fails(t, try(gitserver.New(t, gitserver.Options{SSH: true}).KeyFile, ""), ErrCredential, "SHA256:")
	fails(t, try("", ""), ErrCredential, "--ssh-key-file")

	keyring := agent.NewKeyring()
	check(t, keyring.Add(agent.AddedKey{PrivateKey: key}))
	socket, err := net.Listen("unix", filepath.Join(home, "agent"))
	check(t, err)
	defer socket.Close()
	go func() {
		if c, err := socket.Accept(); err == nil {
			_ = agent.ServeAgent(keyring, c)
		}
	}()
	t.Setenv("SSH_AUTH_SOCK", socket.Addr().String())
	check(t, try("", ""))
}
