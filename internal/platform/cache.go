package platform

import (
	"cmp"

	corev1 "k8s.io/api/core/v1"

	"github.com/windlass-cd/windlass/internal/manifest"
)

func (b *build) cache(app *App) (cache, error) {
	switch b.env.Spec.Providers.Cache.Mode {
	case manifest.ModeExisting:
		return b.existingCache()
	case manifest.ModeLocal:
		return b.localCache(app)
	case manifest.ModeAWS:
		return b.awsCache(app)
	}
	return cache{}, b.off("cache")
}

// existingCache takes a server from a Secret.
func (b *build) existingCache() (cache, error) {
	s := b.provided(b.env.Spec.Providers.Cache.Secret)
	c := cache{
		Hostname: s.text("host", "hostname", "db.endpoint"), Port: s.port(redisPort, "port", "db.port"),
		Username: s.optional("username"), Password: s.optional("password", "db.auth_token"), TLS: s.flag(false, "tls"),
	}
	return c, s.err
}

const redisPort = 6379

// startCache works in an image of Redis too.
const startCache = `set -euf
server=valkey-server
command -v "$server" > /dev/null || server=redis-server
exec "$server" --port "$PORT" --bind $LISTEN_ADDRESS --save '' --appendonly no --requirepass "$PASSWORD"
`

// localCache runs Valkey beside the App. It keeps nothing on disk.
func (b *build) localCache(app *App) (cache, error) {
	settings, name := b.env.Spec.Providers.Cache, serverName(app.Name, "redis")
	login := b.credentials(app.Namespace, name, "password")
	_, err := b.runServer(program{
		namespace: app.Namespace, name: name, role: "redis", user: 999, port: redisPort,
		image: cmp.Or(settings.Image, "docker.io/valkey/valkey:8"), script: startCache, resources: settings.Resources,
		env: []corev1.EnvVar{
			{Name: "PORT", Value: number(redisPort)}, {Name: "LISTEN_ADDRESS", Value: "* -::*"}, fromSecret("PASSWORD", name, "password"),
		},
	})
	return cache{Hostname: hostname(app.Namespace, name), Port: redisPort, Password: login["password"]}, err
}
