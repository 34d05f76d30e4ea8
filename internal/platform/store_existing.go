package platform

import "cmp"

// existingStore takes a server from a Secret, and creates no bucket in it.
type existingStore struct{}

func (existingStore) store(b *build, app *App) (store, error) {
	s := b.provided(b.env.Spec.Providers.ObjectStore.Secret)
	st := store{
		AccessKey: s.optional("accessKey", "AWS_ACCESS_KEY_ID", "aws_access_key_id"),
		SecretKey: s.optional("secretKey", "AWS_SECRET_ACCESS_KEY", "aws_secret_access_key"),
		Region:    cmp.Or(s.optional("region", "AWS_REGION", "aws_region"), usualRegion),
		Buckets:   b.buckets(app),
	}
	st.Hostname, st.Port, st.TLS, _ = s.endpoint("endpoint")
	return st, s.err
}
