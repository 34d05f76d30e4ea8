package unit

import (
	"errors"
	"reflect"
	"slices"

	"github.com/windlass-cd/windlass/internal/api"
	"github.com/windlass-cd/windlass/internal/resource"
)

// GrantKind is what a grant allows.
type GrantKind string

// The kinds of grant.
const (
	// GrantContent approves whatever plan leads to the content.
	GrantContent GrantKind = "content"
	// GrantPlan approves the plan with one digest.
	GrantPlan GrantKind = "plan"
	// GrantReview approves what a merged pull request's plan showed.
	GrantReview GrantKind = "review"
	// GrantPromotion lets the content skip dependsOn and after.
	GrantPromotion GrantKind = "promotion"
)

// Grant opens a gate for one content. The attempt that begins with it uses it up.
type Grant struct {
	Kind GrantKind `json:"kind"`
	// Content is the digest that it is bound to. A pending grant has none yet, and
	// is for the unit's content at Revision.
	Content  string `json:"content,omitempty"`
	Revision string `json:"revision,omitempty"`
	// Parent is set if Revision is from elsewhere in history than the commits that
	// the agent had read. It is that commit's parent.
	Parent string `json:"parent,omitempty"`
	// Plan is a plan's digest, and Reviewed the steps that a review saw.
	Plan     string         `json:"plan,omitempty"`
	Reviewed []ReviewedStep `json:"reviewed,omitempty"`
	By       string         `json:"by,omitempty"`
}

// ReviewedStep is a step as a pull request's plan showed it.
type ReviewedStep struct {
	Action      api.Action  `json:"action"`
	ID          resource.ID `json:"id"`
	UID         string      `json:"uid,omitempty"`
	Destructive bool        `json:"destructive,omitempty"`
	// Values is a digest of the values that the step was shown to set.
	Values string `json:"values,omitempty"`
}

// maxPendingGrants bounds what a unit collects while it cannot be rendered.
const maxPendingGrants = 20

func (g Grant) equal(o Grant) bool { return reflect.DeepEqual(g, o) }

// AddGrant records a grant, once. One without a content stays pending.
func (r *Record) AddGrant(g Grant) {
	if g.Content != "" {
		r.Grants = append(without(r.Grants, g.equal), g)
		return
	}
	pending := append(without(r.PendingGrants, g.equal), g)
	r.PendingGrants = pending[max(0, len(pending)-maxPendingGrants):]
}

// BindGrant ties a pending grant to the content that its commit turned out to have.
// With no content, the grant is dropped. One that is no longer pending is not bound again.
func (r *Record) BindGrant(g Grant, content string) {
	if !slices.ContainsFunc(r.PendingGrants, g.equal) {
		return
	}
	r.PendingGrants = without(r.PendingGrants, g.equal)
	if content != "" {
		g.Content = content
		r.AddGrant(g)
	}
}

// Permit is the transition for approve and promote: it grants the content that
// waits.
func (r *Record) Permit(d Desired, g Grant, needsAttempt bool) error {
	switch goal := r.Goal(d); {
	case goal.Content != nil && !needsAttempt:
		return errors.New("it has no change that waits")
	case goal.Content != nil:
		g.Content = goal.Content.Digest
	case d.Revision == "" || d.Spec != nil && !d.Spec.Rendering || len(d.Errors) > 0:
		return errors.New("it has no valid content")
	default:
		g.Revision = d.Revision
	}
	r.AddGrant(g)
	return nil
}

// Promoted reports whether an operator let the content skip dependsOn and after.
func (r *Record) Promoted(content string) bool {
	return slices.ContainsFunc(r.Grants, func(g Grant) bool { return g.Kind == GrantPromotion && g.Content == content })
}
