package aws

import (
	"context"
	"errors"
	"time"

	"github.com/windlass-cd/windlass/internal/aws/incluster"
	"github.com/windlass-cd/windlass/internal/aws/spec"
	"github.com/windlass-cd/windlass/internal/resource"
)

const (
	restoreMarker marker = "windlass.dev/restore"
	// restoredTag names the backup that a cluster was restored from. It is never
	// removed, so neither lost state nor a later commit restores again.
	restoredTag = "windlass.dev/restored"

	restoring = "restores a backup into the cluster, which cannot be undone"
)

func restores() kind {
	return driver[spec.Restore]{
		slow: true, deadline: 6 * time.Hour, entails: restoring, retag: restoreMarker.retag, watcher: watchRestore,
		read: func(ctx context.Context, s *scope, want spec.Restore) (*live[spec.Restore], error) {
			found, cluster, err := readMarker[spec.Restore](ctx, s, restoreMarker, want.Cluster)
			if found == nil {
				return nil, err
			}
			_, found.Spec.Done = cluster.Tags[restoredTag]
			if !found.Spec.Done {
				found.health = resource.Health{Message: "has not been restored yet"}
			}
			return found, nil
		},
		resolve: func(_ context.Context, j *job[spec.Restore]) error {
			if j.have != nil {
				finished := j.have.Spec.Done
				j.have.Spec = j.want
				j.have.Spec.Done = finished
			}
			return nil
		},
		judge: func(j *job[spec.Restore], step *resource.Step) error {
			if !j.have.Spec.Done {
				step.Reversible, step.Consequences = false, []string{restoring}
			}
			return nil
		},
		create: func(ctx context.Context, j *job[spec.Restore]) error {
			return restoreMarker.create(ctx, j.scope, j.want.Cluster)
		},
		remove: func(ctx context.Context, j *job[spec.Restore]) error {
			return retagEKS(ctx, j.scope, j.have.handle, nil, []string{string(restoreMarker)})
		},
	}
}

// watchRestore starts the restore once Velero has found the backup.
func watchRestore() check[spec.Restore] {
	began := time.Now()
	return func(ctx context.Context, j *job[spec.Restore]) (string, error) {
		if j.have.Spec.Done {
			return "", nil
		}
		namespace, backup := j.want.Namespace, j.want.Backup
		api, err := j.cluster(ctx, j.want.Cluster)
		if err != nil {
			return "", err
		}
		restore, err := api.Restore(ctx, namespace, backup)
		switch {
		case err != nil:
			return "", err
		case restore.Failed:
			return "", unhealthy(j.id, "RestoreFailed", "%s; delete that Restore before you retry", restore.Message)
		case restore.Completed:
			return restore.Message, retagEKS(ctx, j.scope, j.have.handle, map[string]string{restoredTag: backup}, nil)
		case restore.Started:
			return restore.Message, nil
		}
		if err := api.StartRestore(ctx, namespace, backup); !errors.Is(err, incluster.ErrNoBackup) {
			return "restoring " + backup, err
		}
		if time.Since(began) > j.options.JoinDeadline {
			return "", unhealthy(j.id, "BackupMissing", "there is no Backup %s/%s after %s: is Velero among the setup Apps, with the backup's storage location?",
				namespace, backup, j.options.JoinDeadline)
		}
		return "waiting for Velero to find Backup " + namespace + "/" + backup, nil
	}
}
