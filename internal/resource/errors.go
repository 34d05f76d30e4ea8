package resource

import (
	"errors"
	"time"

	"github.com/windlass-cd/windlass/internal/api"
)

var (
	// ErrStale means that a resource changed after it was observed, so its
	// unit must be planned again.
	ErrStale = errors.New("changed since it was planned")
	// ErrNotYet means that a cluster, or the namespace or kind of a resource,
	// does not exist yet.
	ErrNotYet = errors.New("does not exist yet")
	// ErrNotServed means that a resource was applied in a version that its cluster
	// no longer serves. The rest of its Observed is valid, as read through another
	// version, so it can still be deleted, forgotten and given to Diff.
	ErrNotServed = errors.New("is no longer served")
	// ErrWebhook means that an admission webhook could not be called. It is
	// transient, unless the attempt itself broke that webhook.
	ErrWebhook = errors.New("admission webhook is unreachable")
	// ErrAbandoned is the cause with which a wait is cancelled when its change
	// is no longer wanted, as opposed to the agent shutting down.
	ErrAbandoned = errors.New("the change was abandoned")
)

type transient struct{ error }

func (t transient) Unwrap() error { return t.error }

// Transient marks an error that may clear by itself. It causes a retry, and
// neither a rollback nor a hold.
func Transient(err error) error {
	if err == nil {
		return nil
	}
	return transient{err}
}

// IsTransient reports whether err was marked by Transient.
func IsTransient(err error) bool { return errors.As(err, new(transient)) }

// Unhealthy is the failure of a wait, with the evidence for it.
type Unhealthy struct {
	Evidence api.Evidence
}

func (u *Unhealthy) Error() string { return u.Evidence.String() }

type throttled struct {
	error
	wait time.Duration
}

func (t throttled) Unwrap() error { return t.error }

// Throttled marks a transient error whose server asked the client to wait.
func Throttled(err error, wait time.Duration) error { return Transient(throttled{err, wait}) }

// RetryAfter returns the wait that Throttled recorded in err, or 0.
func RetryAfter(err error) time.Duration {
	t, _ := errors.AsType[throttled](err)
	return t.wait
}
