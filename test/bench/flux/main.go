// Flux applies each folder of a directory with Flux's apply engine, in the
// steps that kustomize-controller takes for a Kustomization with wait set:
// build, apply in stages, wait for health. It does none of the controller's
// other work: no source artifact, inventory, status or events.
//
// It is a module of its own, so that windlass does not depend on the engine.
package main

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/fluxcd/cli-utils/pkg/kstatus/polling"
	"github.com/fluxcd/cli-utils/pkg/kstatus/polling/clusterreader"
	"github.com/fluxcd/cli-utils/pkg/kstatus/polling/engine"
	"github.com/fluxcd/pkg/ssa"
	"github.com/fluxcd/pkg/ssa/normalize"
	"github.com/fluxcd/pkg/ssa/utils"
	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/kyaml/filesys"
)

const (
	// Flux's own interval is seconds, which would be most of a small App's time.
	pollInterval = 200 * time.Millisecond
	timeout      = 10 * time.Minute
)

func main() {
	concurrency := flag.Int("concurrency", 4, "folders, and objects of one folder, worked on at once")
	flag.Parse()
	if err := run(context.Background(), flag.Arg(0), *concurrency); err != nil {
		fmt.Fprintln(os.Stderr, "flux:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, dir string, concurrency int) error {
	kubeconfig := os.Getenv("KUBECONFIG")
	if dir == "" || kubeconfig == "" || concurrency < 1 {
		return errors.New("usage: KUBECONFIG=FILE flux [-concurrency N] DIR")
	}
	folders, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	if err != nil {
		return err
	}
	config.QPS = -1
	kube, err := client.New(config, client.Options{})
	if err != nil {
		return err
	}
	// The default reader would list the whole namespace at each App's every poll.
	poller := polling.NewStatusPoller(kube, kube.RESTMapper(), polling.Options{
		ClusterReaderFactory: engine.ClusterReaderFactoryFunc(clusterreader.NewDirectClusterReader),
	})
	r := &reconciler{manager: ssa.NewResourceManager(kube, poller, ssa.Owner{Field: "kustomize-controller", Group: "kustomize.toolkit.fluxcd.io"})}
	r.manager.SetConcurrency(concurrency)

	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(concurrency)
	for _, folder := range folders {
		group.Go(func() error {
			if err := r.reconcile(ctx, filepath.Join(dir, folder.Name())); err != nil {
				return fmt.Errorf("%s: %w", folder.Name(), err)
			}
			return nil
		})
	}
	return group.Wait()
}

type reconciler struct {
	manager *ssa.ResourceManager
	// building is held during a build, since kustomize has global state.
	building sync.Mutex
}

func (r *reconciler) reconcile(ctx context.Context, folder string) error {
	objects, err := r.build(folder)
	if err != nil {
		return err
	}
	r.manager.SetOwnerLabels(objects, filepath.Base(folder), "flux-system")
	if err := normalize.UnstructuredList(objects); err != nil {
		return err
	}
	options := ssa.DefaultApplyOptions()
	options.WaitInterval, options.WaitTimeout = pollInterval, timeout
	changes, err := r.manager.ApplyAllStaged(ctx, objects, options)
	if err != nil {
		return err
	}
	return r.manager.WaitForSetWithContext(ctx, changes.ToObjMetadataSet(), ssa.WaitOptions{Interval: pollInterval, Timeout: timeout, FailFast: true})
}

func (r *reconciler) build(folder string) ([]*unstructured.Unstructured, error) {
	r.building.Lock()
	resources, err := krusty.MakeKustomizer(krusty.MakeDefaultOptions()).Run(filesys.MakeFsOnDisk(), folder)
	r.building.Unlock()
	if err != nil {
		return nil, err
	}
	text, err := resources.AsYaml()
	if err != nil {
		return nil, err
	}
	return utils.ReadObjects(bytes.NewReader(text))
}
