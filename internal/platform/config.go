package platform

import (
	"cmp"
	"fmt"

	"github.com/windlass-cd/windlass/internal/manifest"
)

// The app config, in the format that Clowder's client libraries read.
type (
	appConfig struct {
		Metadata struct {
			Name    string `json:"name"`
			EnvName string `json:"envName"`
		} `json:"metadata"`
		// WebPort is the older name of PublicPort.
		WebPort          int32      `json:"webPort"`
		PublicPort       int32      `json:"publicPort"`
		PrivatePort      int32      `json:"privatePort"`
		MetricsPort      int32      `json:"metricsPort"`
		MetricsPath      string     `json:"metricsPath"`
		Logging          logging    `json:"logging"`
		Endpoints        []endpoint `json:"endpoints"`
		PrivateEndpoints []endpoint `json:"privateEndpoints"`
		Database         *database  `json:"database,omitempty"`
		Cache            *cache     `json:"inMemoryDb,omitempty"`
		Store            *store     `json:"objectStore,omitempty"`
		Kafka            *kafka     `json:"kafka,omitempty"`
		Flags            *flags     `json:"featureFlags,omitempty"`
	}
	logging struct {
		Type       string     `json:"type"`
		CloudWatch cloudWatch `json:"cloudwatch"`
	}
	cloudWatch struct {
		AccessKeyID     string `json:"accessKeyId"`
		SecretAccessKey string `json:"secretAccessKey"`
		Region          string `json:"region"`
		LogGroup        string `json:"logGroup"`
	}
	endpoint struct {
		App      string   `json:"app"`
		Name     string   `json:"name"`
		Hostname string   `json:"hostname"`
		Port     int32    `json:"port"`
		APIPath  string   `json:"apiPath,omitempty"`
		APIPaths []string `json:"apiPaths,omitempty"`
	}
	database struct {
		Hostname string `json:"hostname"`
		Port     int32  `json:"port"`
		Name     string `json:"name"`
		Username string `json:"username"`
		Password string `json:"password"`
		// The admin's login defaults to the App's own.
		AdminUsername string `json:"adminUsername"`
		AdminPassword string `json:"adminPassword"`
		SSLMode       string `json:"sslMode"`
		CA            string `json:"rdsCa,omitempty"`
	}
	cache struct {
		Hostname string `json:"hostname"`
		Port     int32  `json:"port"`
		Username string `json:"username,omitempty"`
		Password string `json:"password,omitempty"`
		TLS      bool   `json:"sslMode"`
	}
	store struct {
		Hostname  string   `json:"hostname"`
		Port      int32    `json:"port"`
		TLS       bool     `json:"tls"`
		AccessKey string   `json:"accessKey,omitempty"`
		SecretKey string   `json:"secretKey,omitempty"`
		Region    string   `json:"-"`
		Buckets   []bucket `json:"buckets"`
	}
	// bucket needs its two names; the rest is filled in from its store.
	bucket struct {
		RequestedName string `json:"requestedName"`
		Name          string `json:"name"`
		Endpoint      string `json:"endpoint"`
		TLS           bool   `json:"tls"`
		Region        string `json:"region,omitempty"`
		AccessKey     string `json:"accessKey,omitempty"`
		SecretKey     string `json:"secretKey,omitempty"`
	}
	kafka struct {
		Brokers []broker `json:"brokers"`
		Topics  []topic  `json:"topics"`
	}
	broker struct {
		Hostname         string `json:"hostname"`
		Port             int32  `json:"port"`
		SecurityProtocol string `json:"securityProtocol"`
		AuthType         string `json:"authtype,omitempty"`
		CA               string `json:"cacert,omitempty"`
		SASL             *sasl  `json:"sasl,omitempty"`
	}
	sasl struct {
		Username         string `json:"username"`
		Password         string `json:"password"`
		Mechanism        string `json:"saslMechanism"`
		SecurityProtocol string `json:"securityProtocol"`
	}
	topic struct {
		RequestedName string `json:"requestedName"`
		Name          string `json:"name"`
	}
	flags struct {
		Hostname string `json:"hostname"`
		Port     int32  `json:"port"`
		Scheme   string `json:"scheme"`
		Token    string `json:"clientAccessToken"`
		// path is what comes before /api in the server's address.
		path string
	}
)

// config meets an App's needs, and returns what its workloads must know.
func (b *build) config(app *App) *appConfig {
	providers, needs := &b.env.Spec.Providers, &app.Spec.Needs
	c := &appConfig{MetricsPath: cmp.Or(providers.Metrics.Path, "/metrics"), Endpoints: []endpoint{}, PrivateEndpoints: []endpoint{}}
	c.Metadata.Name, c.Metadata.EnvName = app.Name, b.env.Name
	c.PublicPort, c.PrivatePort, c.MetricsPort = providers.Ports()
	b.endpoints(c, app)
	if len(c.Endpoints) > 0 {
		c.PublicPort = c.Endpoints[0].Port
	}
	if len(c.PrivateEndpoints) > 0 {
		c.PrivatePort = c.PrivateEndpoints[0].Port
	}
	c.WebPort = c.PublicPort
	for _, use := range app.Spec.Uses {
		if other := b.env.apps[use.App]; other != nil && use.App != app.Name {
			b.endpoints(c, other)
		}
	}
	b.step("spec", func() error { return b.logging(&c.Logging) })
	if needs.Database != nil {
		c.Database = meet(b, app, "database", needs.Database.App, (*build).database)
	}
	if needs.Cache != nil {
		c.Cache = meet(b, app, "cache", needs.Cache.App, (*build).cache)
	}
	if len(needs.Buckets) > 0 {
		c.Store = meet(b, app, "buckets", "", (*build).store)
	}
	if len(needs.Topics) > 0 {
		c.Kafka = meet(b, app, "topics", "", (*build).kafka)
	}
	if needs.FeatureFlags {
		c.Flags = meet(b, app, "featureFlags", "", (*build).flags)
	}
	return c
}

// meet meets one need, through the App that owns it if that is another. provide
// adds what the App's unit must hold, and returns how to connect. Its host names
// may be references; ports are known.
func meet[T any](b *build, app *App, need, owner string, provide func(*build, *App) (T, error)) *T {
	var value T
	b.step("spec.needs."+need, func() error {
		if owner != "" {
			app = b.env.apps[owner]
		}
		err := b.admit(need, app)
		switch {
		case err != nil:
		case owner != "":
			value, err = borrow(b, app, provide)
		default:
			value, err = provide(b, app)
		}
		if err != nil {
			return fmt.Errorf("needs.%s: %w", need, err)
		}
		return nil
	})
	return &value
}

func (b *build) off(provider string) error {
	return fmt.Errorf("the Environment %s has no %s provider", b.env.Name, provider)
}

// logging gives empty CloudWatch settings where there are none, because clients
// read them without looking at the type.
func (b *build) logging(l *logging) error {
	p := b.env.Spec.Providers.Logging
	l.Type = "null"
	if p.Mode != manifest.ModeExisting {
		return nil
	}
	if b.tenant != nil && !b.tenant.Allow.Logging {
		b.withheld("logging", "the keys of the logging provider")
		return nil
	}
	s := b.provided(p.Secret)
	*l = logging{Type: "cloudwatch", CloudWatch: cloudWatch{
		AccessKeyID: s.text("accessKeyId", "aws_access_key_id"), SecretAccessKey: s.text("secretAccessKey", "aws_secret_access_key"),
		Region: s.text("region", "aws_region"), LogGroup: s.text("logGroup", "log_group_name"),
	}}
	if s.err != nil {
		return fmt.Errorf("the logging provider: %w", s.err)
	}
	return nil
}

func (b *build) endpoints(c *appConfig, app *App) {
	for i := range app.Spec.Workloads {
		w := &app.Spec.Workloads[i]
		e := endpoint{App: app.Name, Name: w.Name, Hostname: hostname(app.Namespace, app.Name+"-"+w.Name)}
		public, private := b.env.ports(w)
		if private != 0 {
			e.Port = private
			c.PrivateEndpoints = append(c.PrivateEndpoints, e)
		}
		if public != 0 {
			e.Port = public
			_, path := b.route(app, w)
			e.APIPath, e.APIPaths = app.Name+"-"+w.Name, []string{path}
			c.Endpoints = append(c.Endpoints, e)
		}
	}
}
