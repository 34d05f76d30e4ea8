package api

import "testing"

func TestPatternsMatchAcrossSlashes(t *testing.T) {
	for pattern, want := range map[string]bool{
		"*": true, "app/*": true, "app/*/web": true, "app/prod/web": true, "*web": true,
		"app/prod": false, "app/prod/we?": false, "app/[p]rod/web": false, "": false, `app\`: false,
	} {
		if got := AppID("prod", "web").Matches(pattern); got != want {
			t.Errorf("Matches(%q) = %v, want %v", pattern, got, want)
		}
	}
}

func TestAnIDHasItsParts(t *testing.T) {
	for id, want := range map[UnitID][3]string{
		ClusterID("eu1"): {"cluster", "eu1", "eu1"}, EnvID("prod"): {"env", "prod", "prod"}, AppID("prod", "web"): {"app", "prod", "web"},
	} {
		if got := [3]string{string(id.Kind()), id.Place(), id.Name()}; got != want {
			t.Errorf("%s has the kind, place and name %q, want %q", id, got, want)
		}
	}
}
