package sops

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"filippo.io/age"
	"filippo.io/age/armor"
	"github.com/aws/smithy-go"
	"github.com/getsops/sops/v3"
	sopsage "github.com/getsops/sops/v3/age"
	"github.com/getsops/sops/v3/kms"
	"github.com/getsops/sops/v3/shamir"

	"github.com/windlass-cd/windlass/internal/resource"
	"github.com/windlass-cd/windlass/internal/yamldoc"
)

const (
	kmsTimeout = 30 * time.Second
	maxKeys    = 1000
)

// Envelope is a file's data key, wrapped for each who may read it.
type Envelope struct {
	// Groups each hold one share of the key. Threshold shares are needed.
	Groups    [][]Wrapped
	Threshold int
}

// Wrapped is a share that one master key can unwrap.
type Wrapped struct {
	// Service is SOPS's name for the kind of key: "age", "kms", "pgp".
	Service string
	// ID is an age recipient or the ARN of a KMS key.
	ID, Share     string
	Role, Profile string
	Context       map[string]*string
}

func envelopeOf(m sops.Metadata) Envelope {
	e := Envelope{Threshold: m.ShamirThreshold}
	for _, group := range m.KeyGroups {
		var keys []Wrapped
		for _, key := range group {
			w := Wrapped{Service: key.TypeToIdentifier()}
			switch k := key.(type) {
			case *sopsage.MasterKey:
				w.ID, w.Share = k.Recipient, k.EncryptedKey
			case *kms.MasterKey:
				w.ID, w.Share, w.Role, w.Profile, w.Context = k.Arn, k.EncryptedKey, k.Role, k.AwsProfile, k.EncryptionContext
			}
			keys = append(keys, w)
		}
		e.Groups = append(e.Groups, keys)
	}
	return e
}

func (e Envelope) needed() int {
	if len(e.Groups) <= 1 {
		return 1
	}
	return cmp.Or(max(e.Threshold, 0), len(e.Groups))
}

// Keys unwraps data keys with age and AWS KMS, and contacts no other service.
type Keys struct {
	// AgeFile holds age identities, one a line. It is read at each use.
	AgeFile string

	// tenant is true if only the age recipients and KMS keys in own may be used.
	tenant bool
	own    []string
}

// OfTenant narrows the keys to a tenant's age recipients and KMS keys.
func (k Keys) OfTenant(own []string) Keys {
	k.tenant, k.own = true, own
	return k
}

// refuse says why a share is not to be opened for a tenant. A file's word on
// whom a share is for proves nothing, so age also gets only the tenant's
// identities, and KMS is told which key to use.
func (k Keys) refuse(w Wrapped) error {
	switch {
	case !k.tenant || w.Service != sopsage.KeyTypeIdentifier && w.Service != kms.KeyTypeIdentifier:
	case !slices.Contains(k.own, w.ID):
		return errors.New("not one of the tenant's keys; if it is the team's own, add it to keys in the tenant's entry of the Environment")
	case w.Role != "" || w.Profile != "":
		return errors.New("a tenant's file cannot choose an AWS role or profile")
	}
	return nil
}

// Sum changes when the key file does.
func (k Keys) Sum() string {
	data, _ := os.ReadFile(k.AgeFile) // Unwrap reports a file that cannot be read.
	return resource.Sum(string(data))
}

func (k Keys) identities() ([]age.Identity, error) {
	if k.AgeFile == "" {
		return nil, errors.New("no age key is set (--age-key-file)")
	}
	data, err := yamldoc.ReadText(k.AgeFile)
	if err != nil {
		return nil, fmt.Errorf("--age-key-file: %w", err)
	}
	var all []age.Identity
	for i, line := range strings.Split(string(data), "\n") {
		line = strings.TrimSpace(line)
		if line == "" || line[0] == '#' {
			continue
		}
		ids, err := age.ParseIdentities(strings.NewReader(line))
		if err != nil { // It may quote the key.
			return nil, fmt.Errorf("--age-key-file: %s:%d: not an age secret key", k.AgeFile, i+1)
		}
		all = append(all, ids...)
	}
	if k.tenant {
		all = slices.DeleteFunc(all, func(id age.Identity) bool { return !slices.Contains(k.own, recipientOf(id)) })
	}
	return all, nil
}

// Unwrap returns the data key. It asks KMS only for what age does not open.
func (k Keys) Unwrap(ctx context.Context, e Envelope) ([]byte, error) {
	shares, err := k.shares(e, unwrapAge, func(w Wrapped) ([]byte, error) { return unwrapKMS(ctx, w) })
	if err != nil {
		return nil, err
	}
	if len(e.Groups) == 1 {
		return shares[0], nil
	}
	key, err := shamir.Combine(shares)
	if err != nil {
		return nil, errDamaged
	}
	return key, nil
}

// Check reports whether the agent is among a file's recipients, and unwraps
// nothing. Only KMS could say who may use a KMS key, so one counts as usable.
func (k Keys) Check(e Envelope) error {
	_, err := k.shares(e, func(w Wrapped, ids []age.Identity) ([]byte, error) {
		if !slices.ContainsFunc(ids, func(id age.Identity) bool { return recipientOf(id) == w.ID }) {
			return nil, errNotRecipient
		}
		return nil, nil
	}, func(Wrapped) ([]byte, error) { return nil, nil })
	return err
}

func recipientOf(id age.Identity) string {
	switch id := id.(type) {
	case *age.X25519Identity:
		return id.Recipient().String()
	case *age.HybridIdentity:
		return id.Recipient().String()
	}
	return "unknown"
}

var errNotRecipient = errors.New("not in --age-key-file")

func (k Keys) shares(e Envelope, byAge func(Wrapped, []age.Identity) ([]byte, error), byKMS func(Wrapped) ([]byte, error)) ([][]byte, error) {
	if len(slices.Concat(e.Groups...)) > maxKeys {
		return nil, fmt.Errorf("is encrypted for more than the limit of %d keys", maxKeys)
	}
	ids, idsErr := k.identities()
	var shares [][]byte
	var reasons []string
	var transient bool
	for _, group := range e.Groups {
		// "age" sorts first.
		for _, w := range slices.SortedStableFunc(slices.Values(group), func(a, b Wrapped) int { return cmp.Compare(a.Service, b.Service) }) {
			var share []byte
			err := k.refuse(w)
			switch {
			case err != nil:
			case w.Service == sopsage.KeyTypeIdentifier && idsErr != nil:
				err = idsErr
			case w.Service == sopsage.KeyTypeIdentifier:
				share, err = byAge(w, ids)
			case w.Service == kms.KeyTypeIdentifier:
				share, err = byKMS(w)
			default:
				err = errors.New("files are decrypted with age and AWS KMS only")
			}
			if err == nil {
				shares = append(shares, share)
				break
			}
			transient = transient || resource.IsTransient(err)
			reasons = append(reasons, fmt.Sprintf("%.120s: %v", cmp.Or(w.ID, w.Service), err))
		}
		if len(shares) == e.needed() {
			return shares, nil
		}
	}
	err := fmt.Errorf("is encrypted with SOPS, and the agent has no key for it (%s)", strings.Join(reasons, "; "))
	if transient {
		err = resource.Transient(err)
	}
	return nil, err
}

func unwrapAge(w Wrapped, ids []age.Identity) ([]byte, error) {
	r, err := age.Decrypt(armor.NewReader(strings.NewReader(w.Share)), ids...)
	if err != nil {
		return nil, errNotRecipient
	}
	return io.ReadAll(r)
}

func unwrapKMS(ctx context.Context, w Wrapped) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, kmsTimeout)
	defer cancel()
	key := kms.MasterKey{Arn: w.ID, EncryptedKey: w.Share, Role: w.Role, AwsProfile: w.Profile, EncryptionContext: w.Context}
	share, err := key.DecryptContext(ctx)
	if answer, ok := errors.AsType[smithy.APIError](err); ok {
		// The whole error has a request id, which would make each failure news.
		err = fmt.Errorf("KMS answered %s", answer.ErrorCode())
		if answer.ErrorFault() == smithy.FaultServer || strings.Contains(answer.ErrorCode(), "Throttl") {
			err = resource.Transient(err)
		}
	} else if errors.As(err, new(*smithy.OperationError)) {
		err = resource.Transient(err)
	}
	return share, err
}
