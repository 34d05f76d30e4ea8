package source

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/ProtonMail/go-crypto/openpgp/armor"
	"github.com/ProtonMail/go-crypto/openpgp/packet"

	"github.com/windlass-cd/windlass/test/sandbox/gitserver"
)

// storeCommit writes a commit from its text.
func storeCommit(t *testing.T, work *gitserver.Repo, text string) string {
	return work.MustGit(t, "hash-object", "-t", "commit", "-w", file(t, text))
}

func TestSSHSignatures(t *testing.T) {
	if _, err := exec.LookPath("ssh-keygen"); err != nil && os.Getenv("CI") != "true" {
		t.Skip(err)
	}
	_, work := serve(t, gitserver.Options{})
	dir := t.TempDir()
	keygen := func(args ...string) { check(t, exec.Command("ssh-keygen", args...).Run()) }
	key := func(name, kind string) string {
		keygen("-q", "-N", "", "-t", kind, "-f", filepath.Join(dir, name))
		public, err := os.ReadFile(filepath.Join(dir, name+".pub"))
		check(t, err)
		return string(public)
	}
	sign := func(name string) string {
		work.MustGit(t, "-c", "gpg.format=ssh", "-c", "user.signingkey="+filepath.Join(dir, name), "commit", "-qS", "--allow-empty", "-m", "Signed")
		return work.MustGit(t, "rev-parse", "HEAD")
	}
	unsigned := work.MustGit(t, "rev-parse", "HEAD")
	ana, ben := key("ana", "ed25519"), key("ben", "ecdsa")
	byAna, byBen := sign("ana"), sign("ben")
	keygen("-q", "-s", filepath.Join(dir, "ben"), "-I", "id", "-n", "ana@example.com", filepath.Join(dir, "ana.pub"))
	certified := sign("ana-cert.pub")
	edited := storeCommit(t, work, work.MustGit(t, "cat-file", "commit", byAna)+"\n\nWindlass-Approve: *\n")

	r := follow(t, Options{URL: work.Dir})
	allowed := file(t, "")
	keys, err := NewKeyring(allowed, "")
	check(t, err)
	for _, c := range []struct {
		file, commit, signer string
		verdict              error
	}{
		{"\ufeff# Team\r\nben " + ben + "ana " + ana, byAna, "ana", nil},
		{`"b n" namespaces="file,git",valid-after="20200101Z" ` + ben, byBen, "b n", nil},
		{"*@example.com cert-authority " + ben, certified, "ana@example.com", nil},
		{"*@example.org cert-authority " + ben, certified, "", ErrUntrusted},
		{"ben cert-authority " + ben, byBen, "", ErrUntrusted},
		{"ben " + ben, byAna, "", ErrUntrusted},
		{`ana namespaces="*,!git" ` + ana, byAna, "", ErrUntrusted},
		{`ana valid-before="20200101" ` + ana, byAna, "", ErrUntrusted},
		{"ana " + ana, edited, "", ErrBadSignature},
		{"ana " + ana, unsigned, "", ErrUnsigned},
	} {
		check(t, os.WriteFile(allowed, []byte(c.file), 0o600))
		signer, err := r.Verify(c.commit, keys)
		if equal(t, signer, c.signer); c.verdict != nil {
			fails(t, err, c.verdict)
		}
	}
	_, err = NewKeyring(file(t, "# A key with no name\n"+ana), "")
	fails(t, err, nil, "file:2:")
}

func TestOpenPGPSignatures(t *testing.T) {
	_, work := serve(t, gitserver.Options{})
	payload := work.MustGit(t, "cat-file", "commit", "HEAD") + "\n"
	signer := func(name string) (public, commit string) {
		key, err := openpgp.NewEntity(name, "", "", &packet.Config{Algorithm: packet.PubKeyAlgoEdDSA})
		check(t, err)
		var exported, signature bytes.Buffer
		w, err := armor.Encode(&exported, openpgp.PublicKeyType, nil)
		check(t, err)
		check(t, key.Serialize(w))
		check(t, w.Close())
		check(t, openpgp.ArmoredDetachSign(&signature, key, strings.NewReader(payload), nil))
		header := "\ngpgsig " + strings.ReplaceAll(strings.TrimSpace(signature.String()), "\n", "\n ")
		return exported.String() + "\n", strings.Replace(payload, "\n\n", header+"\n\n", 1)
	}
	ana, _ := signer("Ana")
	ben, text := signer("Ben")
	byBen := storeCommit(t, work, text)
	r := follow(t, Options{URL: work.Dir})
	allowed := file(t, ana+ben)
	keys, err := NewKeyring("", allowed)
	check(t, err)
	name, err := r.Verify(byBen, keys)
	check(t, err)
	equal(t, name, "Ben")
	_, err = r.Verify(storeCommit(t, work, text+"More\n"), keys)
	fails(t, err, ErrBadSignature)
	check(t, os.WriteFile(allowed, []byte(ana), 0o600))
	_, err = r.Verify(byBen, keys)
	fails(t, err, ErrUntrusted)
	_, err = NewKeyring("", file(t, "not a key"))
	fails(t, err, nil, "gpg --export")
}
