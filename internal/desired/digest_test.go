package desired_test

import "testing"

// A digest that changes makes an upgraded agent roll its unit out again.
func TestContentDigestsStayTheSameAcrossVersions(t *testing.T) {
	d := offline(t, files{
		"m.yaml": teams("providers: {database: shared, cache: local, kafka: strimzi}, vars: {A: a}", "", "") + env("inner", "namespace: made") +
			worker("server", "needs: {database: true, cache: true, topics: [t]}") + worker("client", "uses: [server], needs: {cache: {app: server}}") +
			app("chart", "environments: prod, source: {chart: chart, values: {a: '${A}'}, vars: true}") +
			app("crds", "environments: inner, source: crds") + app("overlay", "source: overlay, timeout: 1m"),
		"team/m.yaml":                worker("tenant", "needs: {database: true}"),
		"chart/Chart.yaml":           "{apiVersion: v2, name: c, version: 1.0.0}",
		"chart/templates/a.yaml":     "apiVersion: example.com/v1\nkind: Widget\nmetadata:\n  name: {{ .Release.Name }}-{{ .Values.a }}\n",
		"crds/a.yaml":                crd("Widget", "Cluster") + obj("v1", "Namespace", "name: made", ""),
		"overlay/kustomization.yaml": "{namePrefix: p-, resources: [../src/a.yaml]}",
	})
	got := map[string]string{}
	for _, u := range d.Units {
		got[string(u.ID)] = d.content(string(u.ID)).Digest
	}
	equal(t, map[string]string{
		"app/inner/crds":    "10f8b3c751bf8bfac72d05cc41a2f468",
		"app/local/overlay": "e32286a9ddf49bcbb8722f16fbdcb1fc",
		"app/prod/chart":    "87c39143d8a791ce9b3f7a107c437b06",
		"app/prod/client":   "612e9c06555a17ed97dbff32d4703340",
		"app/prod/server":   "3a96503e69e649381df749428f024dc8",
		"app/prod/tenant":   "10b3e9747ace47f8dd90449f6b2e2802",
		"env/inner":         "6ca7333766abb14d3ff010b8112e4049",
		"env/prod":          "cea721e59c5fabd6ec36df1b0d243dbf",
	}, got)
}
