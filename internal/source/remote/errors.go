package remote

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing/format/pktline"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp"
	"github.com/go-git/go-git/v5/plumbing/transport"
	"golang.org/x/crypto/ssh"
)

var (
	errNotGit      = errors.New("the answer is not git's; check that the URL is the one to clone and that no login page is in the way")
	errHungUp      = fmt.Errorf("%w: it hung up", ErrUnreachable)
	errSHA256      = errors.New("the repository uses git's sha256 format, which Windlass cannot read")
	errTooManyRefs = fmt.Errorf("the repository has more than %d refs, or their list is larger than %d MiB", maxRefs, maxListing>>20)
)

// classify gives an error of go-git or of the SSH library a cause and a remedy.
// Both have only text for some of their errors.
func (s *session) classify(err error) error {
	if err == nil || errors.As(err, new(*fs.PathError)) {
		return err
	}
	if s.ctx.Err() != nil {
		return context.Cause(s.ctx)
	}
	if e, ok := errors.AsType[*url.Error](err); ok {
		err = e.Err
	}
	negotiation, _ := errors.AsType[*ssh.AlgorithmNegotiationError](err)
	line, _ := errors.AsType[*pktline.ErrorLine](err)
	data, _ := errors.AsType[*packp.ErrUnexpectedData](err)
	text := err.Error()
	switch {
	case errors.Is(err, errNotGit), errors.Is(err, ErrUnreachable):
		return err
	case errors.Is(err, ErrHostKey):
		return cmp.Or(errors.Unwrap(err), err)
	case negotiation != nil && negotiation.What == "host key":
		return fmt.Errorf("%w: it has no key of a type that the known hosts list for it, so its key has changed", ErrHostKey)
	case strings.Contains(text, "unable to authenticate"):
		return fmt.Errorf("%w: the server does not accept the SSH key %s", ErrCredential, s.identity)
	case line != nil:
		return explain(line.Text)
	case errors.Is(err, transport.ErrRepositoryNotFound):
		return fmt.Errorf("%w, or the credential may not see it", ErrNoRepository)
	case errors.Is(err, io.EOF), errors.Is(err, packp.ErrEmptyInput), strings.HasSuffix(text, "EOF"), data != nil && strings.HasSuffix(data.Msg, "EOF"):
		return errHungUp
	case data != nil && strings.Contains(string(data.Data), "object-format=sha256"):
		return errSHA256
	case data != nil, errors.Is(err, pktline.ErrInvalidPktLen), strings.Contains(text, "does not end with /info/refs"):
		return errNotGit
	}
	// These introduce the server's own words: on stderr, on the error band, and in place of an ACK.
	for _, introduction := range []string{"unknown error: ", "unexpected error: ", "multi_ack_detailed are not supported: "} {
		if _, said, ok := strings.Cut(text, introduction); ok {
			return explain(said)
		}
	}
	return fmt.Errorf("%w: %w", ErrUnreachable, err)
}

// explain classifies a server's complaint, which git gives no code.
func explain(text string) error {
	has := func(phrases ...string) bool {
		return slices.ContainsFunc(phrases, func(p string) bool { return strings.Contains(strings.ToLower(text), p) })
	}
	switch {
	case has("not found", "not be found", "does not exist", "not appear to be a git repo", "cannot find repo"):
		return fmt.Errorf("%w: %s", ErrNoRepository, text)
	case has("denied", "permission", "read only", "read-only", "not allowed", "unauthorized", "not authorized"):
		return fmt.Errorf("%w: %s", ErrCredential, text)
	}
	return fmt.Errorf("the server says: %s", text)
}

// RefusedError means that the server would not take a push.
type RefusedError struct {
	// Reason is one line, which may be in the server's words.
	Reason string
}

func (e *RefusedError) Error() string { return "the push was refused: " + e.Reason }

// excerpt keeps the start of what is written to it. It is longer than an error
// may be, so that a secret which it cuts in two is never shown.
type excerpt struct{ text []byte }

func (e *excerpt) Write(p []byte) (int, error) {
	e.text = append(e.text, p[:min(len(p), 16<<10-len(e.text))]...)
	return len(p), nil
}

func (e *excerpt) String() string { return string(e.text) }
