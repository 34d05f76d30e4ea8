package resource

import (
	"context"
	"time"
)

type recentKey struct{}

// WithRecent returns a context in which Observe may share one read among many
// units, if it was made after since. That covers only what a write checks again:
// that a resource which is asked about for the first time is absent, and how one
// that is only Ensured or Required looks. Nothing is deleted on such an answer.
func WithRecent(ctx context.Context, since time.Time) context.Context {
	return context.WithValue(ctx, recentKey{}, since)
}

// Recent returns the time after which a read of at most that age must have been
// made in order to be shared. It reports false if none may be.
func Recent(ctx context.Context, age time.Duration) (time.Time, bool) {
	since, allowed := ctx.Value(recentKey{}).(time.Time)
	if oldest := time.Now().Add(-age); since.Before(oldest) {
		since = oldest
	}
	return since, allowed
}
