package state

import (
	"context"
	"fmt"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
)

// CheckAccess asks the server, by dry runs, whether it would accept the creates and updates
// that an agent makes to its state, its status and its Lease.
func CheckAccess(ctx context.Context, client kubernetes.Interface, namespace, agent string) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	secrets, configMaps := NewSecrets(client, namespace, agent), NewConfigMaps(client, namespace, agent)
	var group errgroup.Group
	group.Go(func() error { return secrets.dryRun(ctx, "PUT", "head") })
	group.Go(func() error { return secrets.dryRun(ctx, "POST", "chunk-probe") })
	group.Go(func() error { return configMaps.dryRun(ctx, "PUT", "status") })
	group.Go(func() error {
		leases := client.CoordinationV1().Leases(secrets.namespace)
		lease, err := leases.Get(ctx, Options{Agent: agent}.leaseName(), metav1.GetOptions{})
		if err == nil {
			_, err = leases.Update(ctx, lease, metav1.UpdateOptions{DryRun: []string{metav1.DryRunAll}})
		}
		if refused(err) {
			return fmt.Errorf("renewing the Lease: %w", classify(err))
		}
		return nil
	})
	return group.Wait()
}

func (s store) dryRun(ctx context.Context, verb, name string) error {
	request := s.request(verb).Param("dryRun", metav1.DryRunAll).Body(s.object(name, []byte("probe"), ""))
	if verb == "PUT" {
		request = request.Name(s.objectName(name))
	}
	if err := request.Do(ctx).Error(); refused(err) {
		return s.fail("writing", name, err)
	}
	return nil
}

// refused leaves out the errors that are about the probe, and not about access.
func refused(err error) bool {
	return err != nil && !apierrors.IsNotFound(err) && !apierrors.IsConflict(err)
}
