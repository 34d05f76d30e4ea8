package workload

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/yaml"
)

// An Object is ready to be sent.
type Object struct {
	APIVersion, Kind, Namespace, Name string
	JSON                              []byte
}

// Resource returns the object's resource, for kinds with a regular plural.
func (o Object) Resource() schema.GroupVersionResource {
	plural, _ := meta.UnsafeGuessKindToResource(schema.FromAPIVersionAndKind(o.APIVersion, o.Kind))
	return plural
}

// Path returns the object's address on an API server.
func (o Object) Path() string {
	resource, root, scope := o.Resource(), "/apis", ""
	if resource.Group == "" {
		root = "/api"
	}
	if o.Namespace != "" {
		scope = "namespaces/" + o.Namespace
	}
	return path.Join(root, o.APIVersion, scope, resource.Resource, o.Name)
}

// ReadFolder returns the objects of the .yaml files under dir, with lists
// taken apart, and the names of those files.
func ReadFolder(dir string) (objects []Object, files []string, err error) {
	add := func(item runtime.Object) error {
		u := item.(*unstructured.Unstructured)
		data, err := u.MarshalJSON()
		objects = append(objects, Object{u.GetAPIVersion(), u.GetKind(), u.GetNamespace(), u.GetName(), bytes.TrimSpace(data)})
		return err
	}
	err = fs.WalkDir(os.DirFS(dir), ".", func(name string, _ fs.DirEntry, err error) error {
		if err != nil || path.Ext(name) != ".yaml" {
			return err
		}
		files = append(files, name)
		data, err := fs.ReadFile(os.DirFS(dir), name)
		for decoder := yaml.NewYAMLToJSONDecoder(bytes.NewReader(data)); err == nil; {
			var u unstructured.Unstructured
			switch err = decoder.Decode(&u.Object); {
			case errors.Is(err, io.EOF):
				return nil
			case err != nil || u.Object == nil:
			case u.IsList():
				err = u.EachListItem(add)
			default:
				err = add(&u)
			}
		}
		return fmt.Errorf("%s: %w", name, err)
	})
	return objects, files, err
}
