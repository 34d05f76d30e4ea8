package object

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	kjson "k8s.io/apimachinery/pkg/util/json"
)

func FuzzDecodeReadsWhatKubernetesReads(f *testing.F) {
	for _, seed := range []string{
		`{}`, ` {"a":[],"b":{},"c":null,"d":[true,false,null,[1]]} `, `{"a":1,"a":2}`, `{"a":"\u003c\ud83d\ude00\ud800","\n":"` + "\xff" + `"}`,
		`{"n":[0,-0,1.0,1e3,-7,9223372036854775807,9223372036854775808,0.1]}`, `{"n":1e999}`, `{"n":01}`,
		``, `null`, `[]`, `"a"`, `{"a":1}{}`, `{"a":1} x`, `{"a":`, `{"a":[1,]}`, `{1:2}`, `{"a":[}`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		var want map[string]any
		if kjson.Unmarshal(body, &want) != nil {
			want = nil
		}
		got, err := Decode(body)
		if diff := cmp.Diff(want, got); diff != "" || (err == nil) != (want != nil) {
			t.Errorf("%q: error %v (-want +got):\n%s", body, err, diff)
		}
	})
}
