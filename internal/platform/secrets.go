package platform

import (
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"github.com/windlass-cd/windlass/internal/kube/object"
	"github.com/windlass-cd/windlass/internal/resource"
)

// Read asks for a Secret or, with another kind and no name, for a list.
type Read struct {
	As, APIVersion, Kind, Namespace, Name string
	// Generated is true if Windlass wrote the Secret, so that it need not be watched.
	Generated bool
}

// Reader reads the cluster.
type Reader interface {
	// Read returns a Secret's data or what Specs makes of a list. It returns nil
	// only if there is no such thing.
	Read(ctx context.Context, r Read) (map[string][]byte, error)
}

// Specs maps the name of each object in a list to its spec.
func Specs(list []byte) map[string][]byte {
	var all struct {
		Items []struct {
			Metadata struct{ Name string }
			Spec     json.RawMessage
		}
	}
	_ = json.Unmarshal(list, &all) // what is no list has no items
	specs := map[string][]byte{}
	for _, item := range all.Items {
		specs[item.Metadata.Name] = item.Spec
	}
	return specs
}

var errMissing = errors.New("does not exist")

func (b *build) read(r Read) map[string][]byte {
	if b.options.Live == nil || b.failure != nil {
		return nil
	}
	if !b.agents {
		r.As = b.as
	}
	data, err := b.options.Live.Read(b.ctx, r)
	b.failure = err
	return data
}

// generated returns values that Windlass makes up once. Each is the live
// Secret's if it has one, which is how it outlives the agent's key.
func (b *build) generated(namespace, name string, keys ...string) map[string]string {
	live := b.read(Read{APIVersion: "v1", Kind: "Secret", Namespace: namespace, Name: name, Generated: true})
	values := map[string]string{}
	for _, key := range keys {
		switch {
		case len(live[key]) > 0:
			values[key] = string(live[key])
		case len(b.options.Key) == 0:
			values[key] = resource.Unknown
		default:
			values[key] = keyed(b.options.Key, "credential", b.env.Name, namespace, name, key)
		}
	}
	return values
}

// keyed returns 32 hexadecimal digits that say nothing of the parts without the key.
func keyed(key []byte, parts ...string) string {
	mac := hmac.New(sha256.New, key)
	for _, p := range parts {
		mac.Write([]byte(strconv.Itoa(len(p)) + ":" + p))
	}
	return hex.EncodeToString(mac.Sum(nil)[:16])
}

// credentials is generated, and adds the Secret that keeps the values.
func (b *build) credentials(namespace, name string, keys ...string) map[string]string {
	values := b.generated(namespace, name, keys...)
	b.keep(namespace, name, values)
	return values
}

func (b *build) keep(namespace, name string, values map[string]string) {
	secret := b.secret(namespace, name)
	secret.StringData = values
	secret.Annotations = map[string]string{object.HoldsDataAnnotation: "true"}
	b.add(secret)
}

// pullSecrets returns the Environment's pull secrets for pods in a namespace,
// and copies those that are elsewhere.
func (b *build) pullSecrets(namespace string) (refs []corev1.LocalObjectReference, err error) {
	for _, ref := range b.env.Spec.Providers.PullSecrets {
		name := ref.Name
		if cmp.Or(ref.Namespace, b.env.Namespace) != namespace {
			owner := b.owner
			if b.agents {
				owner = b.stem
			} else if b.tenant != nil && !b.tenant.Allow.PullSecrets {
				b.withheld("pullSecrets", "the Environment's pull secrets")
				continue
			}
			source := b.provided(&ref)
			if source.err != nil {
				return nil, fmt.Errorf("pull secret: %w", source.err)
			}
			name = fit(owner+"-"+ref.Name, 253)
			secret := b.secret(namespace, name)
			secret.Data = source.data
			if source.data[corev1.DockerConfigJsonKey] != nil {
				secret.Type = corev1.SecretTypeDockerConfigJson
			} else if source.data[corev1.DockerConfigKey] != nil {
				secret.Type = corev1.SecretTypeDockercfg
			}
			b.add(secret)
		}
		refs = append(refs, corev1.LocalObjectReference{Name: name})
	}
	return refs, nil
}
