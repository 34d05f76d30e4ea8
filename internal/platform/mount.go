package platform

import (
	"encoding/json"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/windlass-cd/windlass/internal/resource"
)

// The annotations of workloads that get the app config.
const (
	// ConfigAnnotation, on a workload from a source or on its pod template, asks
	// for the config. It is "true", or lists the containers that get it.
	ConfigAnnotation = "windlass.dev/app-config"
	// HashAnnotation restarts a workload's pods when the config changes.
	HashAnnotation = "windlass.dev/config-hash"
)

const (
	configVolume   = "app-config"
	configFolder   = "/cdapp"
	configFile     = "cdappconfig.json"
	configVariable = "ACG_CONFIG"
	// saltKey holds the key of the hash. The hash is public, so without one it
	// would let anyone test guesses at a weak password.
	saltKey = "hash-key"
)

// mount is how a pod gets the app config.
type mount struct {
	namespace, secret string
	hash              string
	variables         []string
}

// publish adds the Secret that holds an App's config.
func (b *build) publish(app *App, c *appConfig) error {
	m := &mount{namespace: app.Namespace, secret: app.Name + "-app-config", hash: resource.Unknown}
	values := c.variables()
	m.variables = slices.Sorted(maps.Keys(values))
	text, err := json.Marshal(c)
	if err != nil {
		return err
	}
	values[configFile] = string(text)
	salt := b.generated(m.namespace, m.secret, saltKey)[saltKey]
	if salt != resource.Unknown {
		all, _ := json.Marshal(values) // strings cannot fail to encode
		m.hash = keyed([]byte(salt), string(all))
	}
	values[saltKey] = salt
	secret := b.secret(m.namespace, m.secret)
	secret.StringData = values
	b.add(secret).refs = len(b.out.external) > 0 || len(app.Spec.Needs.Owners()) > 0
	b.out.mount = m
	return nil
}

func (m *mount) volume() corev1.Volume {
	return corev1.Volume{Name: configVolume, VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{
		SecretName: m.secret, Items: []corev1.KeyToPath{{Key: configFile, Path: configFile}},
	}}}
}

func (m *mount) volumeMount() corev1.VolumeMount {
	return corev1.VolumeMount{Name: configVolume, MountPath: configFolder, ReadOnly: true}
}

// env returns the variables that a container does not set itself, with the
// config's path last.
func (m *mount) env(has func(name string) bool) (variables, path []corev1.EnvVar) {
	for _, name := range m.variables {
		if !has(name) {
			variables = append(variables, fromSecret(name, m.secret, name))
		}
	}
	if !has(configVariable) {
		path = []corev1.EnvVar{{Name: configVariable, Value: configFolder + "/" + configFile}}
	}
	return variables, path
}

// give hands the config to a generated container. The variables come first, so
// that its own can refer to them as $(NAME).
func (m *mount) give(c *corev1.Container) {
	variables, path := m.env(func(name string) bool {
		return slices.ContainsFunc(c.Env, func(v corev1.EnvVar) bool { return v.Name == name })
	})
	c.Env = slices.Concat(variables, c.Env, path)
	c.VolumeMounts = append(slices.Clip(c.VolumeMounts), m.volumeMount())
}
