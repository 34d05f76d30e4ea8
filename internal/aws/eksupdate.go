package aws

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/eks/types"
)

type startedUpdate struct {
	update types.Update
	at     time.Time
}

// noteUpdate remembers an update, or an older one that failed would be taken
// for it until it is listed.
func (s *scope) noteUpdate(cluster, addon string, update *types.Update) {
	if update != nil {
		s.asked.set(cluster+"/"+addon, startedUpdate{*update, time.Now()})
	}
}

// lastUpdate returns the newest update of a cluster or of one of its add-ons,
// or the zero one.
func lastUpdate(ctx context.Context, s *scope, cluster string, addon *string) (last types.Update, err error) {
	ids, err := all(ctx, s.eks().ListUpdates, &eks.ListUpdatesInput{Name: &cluster, AddonName: addon},
		func(page *eks.ListUpdatesOutput) []string { return page.UpdateIds })
	if err != nil {
		return last, err
	}
	if own, ok := s.asked.get(cluster + "/" + val(addon)); ok && time.Since(own.at) < 4*s.options.Consistency && !slices.Contains(ids, val(own.update.Id)) {
		return own.update, nil
	}
	for _, id := range ids {
		// The list has no order, and an update that has ended never changes.
		update, ok := s.updates.get(id)
		if !ok {
			out, err := s.eks().DescribeUpdate(ctx, &eks.DescribeUpdateInput{Name: &cluster, AddonName: addon, UpdateId: &id})
			if err != nil {
				return last, err
			}
			if update = val(out.Update); update.Status != types.UpdateStatusInProgress {
				s.updates.set(id, update)
			}
		}
		if !val(update.CreatedAt).Before(val(last.CreatedAt)) {
			last = update
		}
	}
	return last, nil
}

func updateErrors(update types.Update) string {
	reasons := each(update.Errors, func(e types.ErrorDetail) string { return string(e.ErrorCode) + ": " + val(e.ErrorMessage) })
	return strings.Join(append([]string{fmt.Sprintf("%s %s", update.Type, update.Status)}, reasons...), ": ")
}

// awaitUpdate says what is awaited of the update that should close the job's
// gap, and returns that update.
func awaitUpdate[S any](ctx context.Context, j *job[S], cluster string, addon *string) (awaited string, last types.Update, err error) {
	if awaited = j.pending(); awaited == "" {
		return "", last, nil
	}
	last, err = lastUpdate(ctx, j.scope, cluster, addon)
	if last.Status == types.UpdateStatusFailed || last.Status == types.UpdateStatusCancelled {
		err = unhealthy(j.id, "UpdateFailed", "%s", updateErrors(last))
	}
	return awaited, last, err
}
