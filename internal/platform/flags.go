package platform

import (
	"cmp"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/windlass-cd/windlass/internal/manifest"
)

func (b *build) flags(*App) (flags, error) {
	switch b.env.Spec.Providers.FeatureFlags.Mode {
	case manifest.ModeExisting:
		return b.existingFlags()
	case manifest.ModeLocal:
		return b.localFlags(), nil
	}
	return flags{}, b.off("featureFlags")
}

// existingFlags takes an Unleash server from a Secret.
func (b *build) existingFlags() (flags, error) {
	s := b.provided(b.env.Spec.Providers.FeatureFlags.Secret)
	host, port, tls, path := s.endpoint("url")
	f := flags{Hostname: host, Port: port, Scheme: scheme(tls), Token: s.text("token", "CLIENT_ACCESS_TOKEN"), path: strings.TrimSuffix(path, "/api")}
	return f, s.err
}

const (
	unleashPort = 4242
	// tokenScope starts a token for all projects in Unleash's environment development.
	tokenScope = "*:development."
)

func (b *build) unleashName() string { return serverName(b.env.Name, "featureflags") }

// serveUnleash runs one Unleash server in the Environment, with its own database.
func (b *build) serveUnleash() error {
	settings, namespace, name := b.env.Spec.Providers.FeatureFlags, b.env.Namespace, b.unleashName()
	store := serverName(b.env.Name, "featureflags-db")
	db, deployment, err := b.ownPostgres(namespace, store, "unleash", manifest.DatabaseProvider{Volume: settings.Volume})
	if err != nil {
		return err
	}
	b.credentials(namespace, name, "clientToken", "adminPassword")
	_, err = b.runServer(program{
		namespace: namespace, name: name, role: "unleash", user: 1000, port: unleashPort,
		image: cmp.Or(settings.Image, "docker.io/unleashorg/unleash-server:6"), resources: settings.Resources,
		env: []corev1.EnvVar{
			{Name: "DATABASE_HOST", Value: db.Hostname}, {Name: "DATABASE_NAME", Value: db.Name}, {Name: "DATABASE_SSL", Value: "false"},
			fromSecret("DATABASE_USERNAME", store, "username"), fromSecret("DATABASE_PASSWORD", store, "password"),
			fromSecret("UNLEASH_DEFAULT_ADMIN_PASSWORD", name, "adminPassword"), {Name: "UNLEASH_DEFAULT_ADMIN_USERNAME", Value: "admin"},
			fromSecret("CLIENT_TOKEN", name, "clientToken"), {Name: "INIT_CLIENT_API_TOKENS", Value: tokenScope + "$(CLIENT_TOKEN)"},
		},
	}, deployment)
	return err
}

func (b *build) localFlags() flags {
	defer b.asAgent()()
	b.require("v1", "Service", b.env.Namespace, b.unleashName())
	token := b.generated(b.env.Namespace, b.unleashName(), "clientToken")["clientToken"]
	return flags{Hostname: hostname(b.env.Namespace, b.unleashName()), Port: unleashPort, Scheme: "http", Token: tokenScope + token}
}
