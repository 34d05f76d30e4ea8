package remote

import (
	"bytes"
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/skeema/knownhosts"
	"golang.org/x/crypto/ssh"
	sshagent "golang.org/x/crypto/ssh/agent"
)

type sshConn struct {
	client  *ssh.Client
	session *ssh.Session
	stdin   io.WriteCloser
	stdout  io.Reader
	stderr  excerpt
	asked   bool
}

func (r *Remote) dialSSH(s *Session, service string) (conn, error) {
	address := hostPort(r.address.Host, "22")
	signers, err := r.signers(s.ctx)
	if err != nil {
		return nil, err
	}
	config := &ssh.ClientConfig{
		User: cmp.Or(r.address.user.Username(), "git"),
		Auth: []ssh.AuthMethod{ssh.PublicKeys(signers...)},
	}
	if err := r.trustKnownHosts(config, address); err != nil {
		return nil, err
	}
	tcp, err := r.dial(s.ctx, address)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrUnreachable, err)
	}
	secure, channels, requests, err := ssh.NewClientConn(tcp, address, config)
	if err != nil {
		return nil, handshakeError(err, config.User, signers)
	}
	c := &sshConn{client: ssh.NewClient(secure, channels, requests)}
	if err := c.start(service + " '" + strings.ReplaceAll(r.address.Path, "'", `'\''`) + "'"); err != nil {
		_ = c.client.Close()
		return nil, fmt.Errorf("%w: %w", ErrUnreachable, err)
	}
	return c, nil
}

func handshakeError(err error, user string, signers []ssh.Signer) error {
	negotiation, _ := errors.AsType[*ssh.AlgorithmNegotiationError](err)
	switch {
	case errors.Is(err, ErrHostKey):
		return cmp.Or(errors.Unwrap(err), err)
	case negotiation != nil && negotiation.What == "host key":
		return fmt.Errorf("%w: it has no key of a type that the known hosts list for it, so its key has changed", ErrHostKey)
	case strings.Contains(err.Error(), "unable to authenticate"): // The library has no type for it.
		var keys []string
		for _, s := range signers {
			keys = append(keys, ssh.FingerprintSHA256(s.PublicKey()))
		}
		return fmt.Errorf("%w: the server does not accept the SSH key %s for the user %s", ErrCredential, strings.Join(keys, " or "), user)
	}
	return fmt.Errorf("%w: %w", ErrUnreachable, err)
}

func (c *sshConn) start(command string) (err error) {
	if c.session, err = c.client.NewSession(); err != nil {
		return err
	}
	c.session.Stderr = &c.stderr
	if c.stdin, err = c.session.StdinPipe(); err != nil {
		return err
	}
	if c.stdout, err = c.session.StdoutPipe(); err != nil {
		return err
	}
	return c.session.Start(command)
}

func (c *sshConn) advertisement() (io.Reader, error) { return c.stdout, nil }

func (c *sshConn) request(body []byte) (io.Reader, error) {
	c.asked = true
	if _, err := c.stdin.Write(body); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrUnreachable, err)
	}
	return c.stdout, nil
}

func (c *sshConn) close(failure error) error {
	if !c.asked {
		_, _ = io.WriteString(c.stdin, flush) // "Nothing, thanks", so that the server logs no error.
	}
	_ = c.stdin.Close()
	// Wait briefly for the server's last words, which say why it hung up.
	patience := time.AfterFunc(2*time.Second, func() { _ = c.client.Close() })
	_ = c.session.Wait()
	patience.Stop()
	_ = c.client.Close()
	if text := strings.TrimSpace(c.stderr.String()); text != "" && errors.Is(failure, ErrUnreachable) {
		return explain(text)
	}
	return failure
}

func (r *Remote) signers(ctx context.Context) ([]ssh.Signer, error) {
	if r.auth.SSHKeyFile != "" {
		signer, err := r.readKey(r.auth.SSHKeyFile)
		return []ssh.Signer{signer}, err
	}
	var signers []ssh.Signer
	if socket := os.Getenv("SSH_AUTH_SOCK"); socket != "" {
		if c, err := new(net.Dialer).DialContext(ctx, "unix", socket); err == nil {
			context.AfterFunc(ctx, func() { _ = c.Close() })
			signers, _ = sshagent.NewClient(c).Signers()
		}
	}
	if home, err := os.UserHomeDir(); err == nil {
		for _, name := range []string{"id_ed25519", "id_ecdsa", "id_rsa"} {
			if signer, err := r.readKey(filepath.Join(home, ".ssh", name)); err == nil {
				signers = append(signers, signer)
			}
		}
	}
	if len(signers) == 0 {
		return nil, fmt.Errorf("%w: there is no SSH key; set --ssh-key-file or add one to the SSH agent", ErrCredential)
	}
	return signers, nil
}

func (r *Remote) readKey(name string) (ssh.Signer, error) {
	key, err := readFlagFile("--ssh-key-file", name)
	if err != nil {
		return nil, err
	}
	signer, err := ssh.ParsePrivateKey(key)
	if _, locked := errors.AsType[*ssh.PassphraseMissingError](err); locked {
		if r.auth.SSHPassphraseFile == "" {
			return nil, fmt.Errorf("--ssh-key-file: %s has a passphrase; set --ssh-passphrase-file", name)
		}
		var passphrase []byte
		if passphrase, err = readFlagFile("--ssh-passphrase-file", r.auth.SSHPassphraseFile); err != nil {
			return nil, err
		}
		signer, err = ssh.ParsePrivateKeyWithPassphrase(key, bytes.TrimRight(passphrase, "\n"))
	}
	switch {
	case errors.Is(err, x509.IncorrectPasswordError):
		return nil, fmt.Errorf("--ssh-passphrase-file: wrong passphrase for %s", name)
	case err != nil:
		return nil, fmt.Errorf("--ssh-key-file: %s is not a usable private key: %w", name, err)
	}
	return signer, nil
}

func (r *Remote) trustKnownHosts(config *ssh.ClientConfig, address string) error {
	files, where := []string{r.auth.KnownHostsFile}, r.auth.KnownHostsFile
	if where == "" {
		home, _ := os.UserHomeDir()
		files = slices.DeleteFunc([]string{filepath.Join(home, ".ssh", "known_hosts"), "/etc/ssh/ssh_known_hosts"}, func(name string) bool {
			_, err := os.Stat(name)
			return err != nil || !filepath.IsAbs(name)
		})
		where = "~/.ssh/known_hosts"
	}
	known, err := readKnownHosts(files)
	if err != nil {
		return fmt.Errorf("--ssh-known-hosts-file: %s", err.Error())
	}
	// Ask for the types of key that are on file, or the server may show another.
	config.HostKeyAlgorithms = known.HostKeyAlgorithms(address)
	config.HostKeyCallback = func(host string, peer net.Addr, key ssh.PublicKey) error {
		err := known.HostKeyCallback()(host, peer, key)
		shown := key.Type() + " " + ssh.FingerprintSHA256(key)
		switch host = knownhosts.Normalize(host); {
		case err == nil:
			return nil
		case knownhosts.IsHostUnknown(err):
			return fmt.Errorf("%w: %s is not in %s; check that its key is %s, then add it there (--ssh-known-hosts-file)", ErrHostKey, host, where, shown)
		case knownhosts.IsHostKeyChanged(err):
			return fmt.Errorf("%w: the key of %s has changed to %s; confirm that with the server's owner before you edit %s", ErrHostKey, host, shown, where)
		}
		return fmt.Errorf("%w: %s of %s: %w", ErrHostKey, shown, host, err)
	}
	return nil
}

// readKnownHosts goes through a clean copy if a file has a byte order mark,
// because the library takes only file names.
func readKnownHosts(files []string) (*knownhosts.HostKeyDB, error) {
	for i, name := range files {
		raw, err := os.ReadFile(name)
		if err != nil {
			return nil, err
		}
		if len(raw) == 0 || raw[0] < 0x80 {
			continue
		}
		text, err := ReadText(name)
		if err != nil {
			return nil, err
		}
		f, err := os.CreateTemp("", "known_hosts")
		if err != nil {
			return nil, err
		}
		defer os.Remove(f.Name())
		_, err = f.Write(text)
		if err := errors.Join(err, f.Close()); err != nil {
			return nil, err
		}
		files[i] = f.Name()
	}
	return knownhosts.NewDB(files...)
}
