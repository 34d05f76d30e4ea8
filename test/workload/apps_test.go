package workload

import (
	"encoding/json"
	"maps"
	"testing"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/kyaml/filesys"
)

// The benchmark is fair only if those who render and those who do not send the same.
func TestObjectsAreWhatTheChangedFilesBuildTo(t *testing.T) {
	apps := Apps{Count: 2, Namespace: "shop"}
	files, disk := apps.Files(1), filesys.MakeFsInMemory()
	maps.Copy(files, apps.ChangeAll(2))
	for name, text := range files {
		if err := disk.WriteFile("/"+name, []byte(text)); err != nil {
			t.Fatal(err)
		}
	}
	var built []string
	for i := range apps.Count {
		resources, err := krusty.MakeKustomizer(krusty.MakeDefaultOptions()).Run(disk, "/"+apps.Folder(i))
		if err != nil {
			t.Fatal(err)
		}
		for _, resource := range resources.Resources() {
			data, err := json.Marshal(resource)
			if err != nil {
				t.Fatal(err)
			}
			built = append(built, string(data))
		}
	}
	objects, err := apps.Objects(2)
	if err != nil || len(objects) != apps.Count*ObjectsPerApp {
		t.Fatalf("got %d objects and the error %v", len(objects), err)
	}
	var rendered []string
	for _, object := range objects {
		rendered = append(rendered, string(object.JSON))
	}
	if diff := cmp.Diff(built, rendered); diff != "" {
		t.Errorf("-kustomize +Objects:\n%s", diff)
	}
}
