package platform

import (
	"cmp"

	corev1 "k8s.io/api/core/v1"

	"github.com/windlass-cd/windlass/internal/manifest"
)

func (b *build) database(app *App) (db database, err error) {
	provider, secret := b.env.Spec.Providers.Database, app.Spec.Needs.Database.Secret
	switch {
	case secret != "":
		db, err = describedDatabase(b.settings(app.Namespace, secret), app)
	case provider.Mode == manifest.ModeExisting:
		db, err = describedDatabase(b.provided(provider.Secret), app)
	case provider.Mode == manifest.ModeLocal:
		db, err = b.localDatabase(app)
	case provider.Mode == manifest.ModeShared:
		db, err = b.sharedDatabase(app)
	case provider.Mode == manifest.ModeAWS:
		db, err = b.awsDatabase(app)
	default:
		err = b.off("database")
	}
	if db.AdminUsername == "" {
		db.AdminUsername, db.AdminPassword = db.Username, db.Password
	}
	return db, err
}

// describedDatabase takes a server from a Secret, and creates nothing in it. It
// also reads the keys of CloudNativePG's and Clowder's Secrets.
func describedDatabase(s *settings, app *App) (database, error) {
	db := database{
		Hostname: s.text("host", "hostname", "db.host"), Port: s.port(postgresPort, "port", "db.port"),
		Username: s.text("username", "user", "db.user"), Password: s.text("password", "db.password"),
		Name:          cmp.Or(app.Spec.Needs.Database.Name, s.optional("name", "dbname", "database", "db.name"), app.Name),
		AdminUsername: s.optional("adminUsername"), AdminPassword: s.optional("adminPassword"),
		SSLMode: cmp.Or(s.optional("sslMode", "sslmode"), "require"), CA: s.optional("ca.crt"),
	}
	return db, s.err
}

// localDatabase runs a PostgreSQL server beside the App.
func (b *build) localDatabase(app *App) (database, error) {
	settings, need := b.env.Spec.Providers.Database, app.Spec.Needs.Database
	if need.Version != "" && need.Version != settings.Version && settings.Image != "" {
		b.warnf("version %s is not used, because the Environment names an image", need.Version)
	}
	settings.Version, settings.Storage = cmp.Or(need.Version, settings.Version), cmp.Or(need.Storage, settings.Storage)
	filled := withDefaults(need.Resources, settings.Resources)
	settings.Resources.Requests, settings.Resources.Limits = filled.Requests, filled.Limits
	db, _, err := b.ownPostgres(app.Namespace, serverName(app.Name, "db"), databaseName(app), settings)
	return db, err
}

const prepareShared = `set -eu
tries=0
until pg_isready --quiet || [ "$tries" -ge 60 ]; do
  tries=$((tries + 1))
  sleep 2
done
` + createDatabase

func (b *build) sharedPostgresName() string { return serverName(b.env.Name, "postgres") }

// serveSharedPostgres runs one PostgreSQL server in the Environment.
func (b *build) serveSharedPostgres() error {
	b.credentials(b.env.Namespace, b.sharedPostgresName(), "adminPassword")
	_, err := b.runServer(postgres(b.env.Namespace, b.sharedPostgresName(), b.env.Spec.Providers.Database))
	return err
}

// sharedDatabase gives the App a role and a database in that server. The Job
// runs beside the server, so its password never enters an App's namespace.
func (b *build) sharedDatabase(app *App) (database, error) {
	defer b.asAgent()()
	namespace, server, name := b.env.Namespace, b.sharedPostgresName(), serverName(app.stem(), "database")
	host := hostname(namespace, server)
	login, err := b.login(namespace, name, app.stem(), databaseName(app))
	if err != nil {
		return database{}, err
	}
	err = b.runSetup(program{
		namespace: namespace, name: name, role: "setup", user: postgresUser,
		image: postgresImage(b.env.Spec.Providers.Database), script: prepareShared,
		env: append([]corev1.EnvVar{
			{Name: "PGHOST", Value: host}, {Name: "PGPORT", Value: number(postgresPort)},
			{Name: "PGUSER", Value: postgresAdmin}, {Name: "PGDATABASE", Value: postgresAdmin},
			fromSecret("PGPASSWORD", server, "adminPassword"),
		}, loginVariables(name, databaseName(app))...),
	}, server)
	return database{
		Hostname: host, Port: postgresPort, SSLMode: "disable",
		Name: databaseName(app), Username: login["username"], Password: login["password"],
	}, err
}
