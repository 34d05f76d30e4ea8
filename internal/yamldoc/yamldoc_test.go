package yamldoc_test

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/google/go-cmp/cmp"
	kubeyaml "sigs.k8s.io/yaml"

	"github.com/windlass-cd/windlass/internal/yamldoc"
)

// read returns "line json" for each document.
func read(file, text string) ([]string, error) {
	docs, err := yamldoc.Read(file, []byte(text))
	if err != nil {
		return nil, err
	}
	var got []string
	for _, d := range docs {
		data, err := d.JSON()
		if err != nil {
			return nil, err
		}
		got = append(got, fmt.Sprintf("%d %s", d.Line, data))
	}
	return got, nil
}

func TestEveryDocumentIsReadOnceWithItsLine(t *testing.T) {
	for name, c := range map[string]struct {
		text string
		want []string
	}{
		"comment after separator": {"a: 1\n--- # two\nb: 2\n---#three\nc: 3", []string{`1 {"a":1}`, `3 {"b":2}`, `5 {"c":3}`}},
		"trailing spaces":         {"--- \t\na: 1\n---  \nb: 2\n---", []string{`2 {"a":1}`, `4 {"b":2}`}},
		"end marker":              {"a: 1\n...\nb: 2\n...\n---\nc: 3\n...\n", []string{`1 {"a":1}`, `3 {"b":2}`, `6 {"c":3}`}},
		"empty documents":         {"---\n---\n# only\n---\nnull\n---\n\n# c\na: 1\n", []string{`9 {"a":1}`}},
		"separator in a scalar":   {"a: |\n  x\n  ---\n  y\n---\nb: 2\n", []string{`1 {"a":"x\n---\ny\n"}`, `6 {"b":2}`}},
		"content after separator": {"--- {a: 1}\n--- !!map\nb: 2\n", []string{`1 {"a":1}`, `2 {"b":2}`}},
		"directive":               {"%YAML 1.2\n---\na: 1\n", []string{`3 {"a":1}`}},
		"key of dashes":           {"---a: 1\n", []string{`1 {"---a":1}`}},
		"joined files":            {"\ufeffa: 1\n\ufeff---\n\ufeffb: 2\n\x1a", []string{`1 {"a":1}`, `3 {"b":2}`}},
		"JSON with tabs":          {"{\n\t\"a\":\t\"\\/\\ud83d\\ude00\",\n\t\"on\": \"yes\"\n}", []string{`1 {"a":"/😀","on":"yes"}`}},
		"JSON values":             {"{\"a\":1}{\"b\":1e3}\n\n{\"c\":null}\n", []string{`1 {"a":1}`, `1 {"b":1000}`, `3 {"c":null}`}},
		"flow YAML":               {"{a: yes}", []string{`1 {"a":true}`}},
		"merge keys": {"a: &a {x: 1, w: 1}\nb: &b {x: 2, z: 2}\nc:\n  w: 3\n  <<: [*a, *b]\n",
			[]string{`1 {"a":{"w":1,"x":1},"b":{"x":2,"z":2},"c":{"w":3,"x":1,"z":2}}`}},
		"nothing": {"", nil},
	} {
		t.Run(name, func(t *testing.T) {
			got, err := read("f.yaml", c.text)
			if diff := cmp.Diff(c.want, got); err != nil || diff != "" {
				t.Errorf("error %v\n%s", err, diff)
			}
		})
	}
}

func TestSavedFormsReadAsTheCleanFile(t *testing.T) {
	const clean = "a: |\n  é😀\n  two\n---\nb: 2\n"
	crlf := strings.ReplaceAll(clean, "\n", "\r\n")
	forms := map[string]string{"CRLF": crlf, "CR": strings.ReplaceAll(clean, "\n", "\r"), "BOM": "\ufeff" + crlf}
	for _, order := range []binary.AppendByteOrder{binary.LittleEndian, binary.BigEndian} {
		var encoded []byte
		for _, unit := range utf16.Encode([]rune("\ufeff" + crlf)) {
			encoded = order.AppendUint16(encoded, unit)
		}
		forms[fmt.Sprint("UTF-16 ", order)] = string(encoded)
	}
	for name, text := range forms {
		got, err := read("f.yaml", text)
		if diff := cmp.Diff([]string{`1 {"a":"é😀\ntwo\n"}`, `5 {"b":2}`}, got); err != nil || diff != "" {
			t.Errorf("%s: error %v\n%s", name, err, diff)
		}
	}
}

func TestErrorsNameTheLineAndNoValue(t *testing.T) {
	for _, c := range []struct{ file, text, want string }{
		{"f.yaml", "x: 1\n---\na:\n  b: 1\n  c: 2\n d: hunter2\n", "f.yaml:6: did not find expected key"},
		{"f.yaml", "a: b: hunter2\n", "f.yaml:1: mapping values"},
		{"f.yaml", "a: 1\nb: \"hunter2\nc: 3\n", "f.yaml:2: a quote is never closed"},
		{"f.yaml", "a:\n\tb: hunter2\n", "f.yaml:2: found character that cannot start any token (indent with spaces"},
		{"f.yaml", "a: 1\nb: *hunter2\n", "f.yaml:2: an alias names no anchor"},
		{"f.yaml", "a: &x 1\n---\nb: *x\n", "f.yaml:3: an alias names no anchor"},
		{"f.yaml", "a: hunter2\nb: 1\n\"a\": hunter2\n", `f.yaml:3: duplicate key "a", first on line 1`},
		{"f.yaml", "on: 1\ntrue: 2\n", `f.yaml:2: duplicate key "true", first on line 1`},
		{"f.yaml", "a: 1\nb: !!int hunter2\n", "f.yaml:2: the value is not a !!int"},
		{"f.yaml", "a: 1\nb: {{ hunter2 }}\n", "f.yaml:2: a map or list is used as a key"},
		{"f.yaml", "a: 1\nb: .inf\n", "f.yaml:2: JSON has no infinity"},
		{"f.yaml", "a: 1\n<<: hunter2\n", "f.yaml:2: the merge key"},
		{"f.yaml", "  a: 1\nb: hunter2\n", "f.yaml:2: text follows the end"},
		{"f.yaml", "a: 1\nb: hunter2\xe9\n", "f.yaml:2: is not valid UTF-8"},
		{"f.yaml", "a: 1\nb: hunter2\x01\n", "f.yaml:2: control characters"},
		{"f.yaml", "a:\n\u00a0\u00a0b: hunter2\n", "f.yaml:2: is indented with no-break spaces"},
		{"f.yaml", "\xff\xfea\x00\n\x00b", "f.yaml:2: is not valid UTF-8, nor UTF-16"},
		{"f.yaml", "a\x00:\x00 \x001\x00", "f.yaml:1: is not valid UTF-8, nor UTF-16 with a byte order mark"},
		{"f.yaml", "\xff\xfe\x00\x00a\x00\x00\x00", "f.yaml:1: is not valid UTF-8"},
		{"f.yaml", "```yaml\na: hunter2\n```\n", "f.yaml:1: found character that cannot start any token (the line is a Markdown code fence"},
		{"f.yaml", "a:\u00a0hunter2\nb: 1\n", "f.yaml:2: mapping values are not allowed in this context (this line or the one before has a no-break space"},
		{"f.json", "{\n\"a\": 1,\n\"a\": 2}", `f.json:3: duplicate key "a", first on line 2`},
		{"f.json", "{\n\"a\": 1 // hunter2\n}", "f.json:2: invalid JSON: JSON has no comments"},
		{"f.JSON", "{}\n{\n\"a\": 1,\n}", "f.JSON:4: invalid JSON: a comma"},
		{"f.json", "{\n\"a\": [\"hunter2\"\n", "f.json:2: invalid JSON: the file ends"},
	} {
		_, err := read(c.file, c.text)
		if err == nil || !strings.HasPrefix(err.Error(), c.want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: got %v, want %s", c.text, err, c.want)
		}
	}
}

func TestARepeatedKeyCanReplaceTheEarlierOne(t *testing.T) {
	docs, err := yamldoc.ReadLastWins("f", []byte("a: 1\nb: 2\na: 3\n"))
	if err != nil {
		t.Fatal(err)
	}
	if got, _ := docs[0].JSON(); string(got) != `{"a":3,"b":2}` {
		t.Errorf("got %s", got)
	}
}

func TestInputPastALimitIsRefused(t *testing.T) {
	bomb := "a0: &a0 [x, x]\n"
	for i := 1; i < 100; i++ {
		bomb += fmt.Sprintf("a%d: &a%[1]d [*a%d, *a%[2]d]\n", i, i-1)
	}
	nest := func(n int, inside string) string { return strings.Repeat("[", n) + inside + strings.Repeat("]", n) }
	for name, c := range map[string]struct{ text, want string }{
		"size":              {strings.Repeat("#", yamldoc.MaxSize+1), "limit of 32 MiB"},
		"nodes":             {"a: [" + strings.Repeat("0,", yamldoc.MaxNodes) + "]", "2000000 keys and values"},
		"depth":             {"a: " + nest(yamldoc.MaxDepth, ""), "256 levels"},
		"depth of a parser": {"a: " + nest(100_000, ""), "256 levels"},
		"depth of JSON":     {nest(100_000, ""), "256 levels"},
		"depth by alias":    {"a: &a " + nest(200, "") + "\nb: " + nest(200, "*a"), ":2: nests deeper"},
		"alias bomb":        {bomb, "aliases expand"},
		"long alias":        {"a: &a " + strings.Repeat("x", 1<<20) + "\nb: [" + strings.Repeat("*a,", 40) + "]", "expands to more"},
		"anchor in itself":  {"a: &a\n  b: *a\n", ":2: the anchor on line 1 contains itself"},
		"merge of itself":   {"a: &a\n  <<: *a\n", "contains itself"},
	} {
		if _, err := read("f.yaml", c.text); !errors.Is(err, yamldoc.ErrLimit) || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want %s", name, err, c.want)
		}
	}
	if _, err := read("f.yaml", "a: "+nest(yamldoc.MaxDepth-1, "1")); err != nil {
		t.Errorf("at the limit: %v", err)
	}
}

func TestScalarsAreReadAsKubectlReadsThem(t *testing.T) {
	scalars := strings.Fields(`yes Yes yEs on OFF no y N ~ null Null 0644 0o17 0x1F 0b101 -0b11 089 1e3 1E+3 1.30 1. .5 -.5 +1
		1_000 1:30 2001-12-14 2001-12-14T21:59:43Z 012345678901 012345670123 9223372036854775808 99999999999999999999
		1e999 -0 -0.0 0x1p-2 1.2.3 Inf NaN "yes" '0644' 500m <a&b>`)
	scalars = append(scalars, "!!str 1", "!!float 1", `!!int "7"`, "!!binary aGk=", "!!bool yes", "!Ref 1")
	random := rand.New(rand.NewPCG(1, 2))
	for range 5000 {
		const alphabet = "000112789_.+-eExob"
		word := make([]byte, 1+random.IntN(6))
		for i := range word {
			word[i] = alphabet[random.IntN(len(alphabet))]
		}
		scalars = append(scalars, string(word))
	}
	for _, s := range scalars {
		for _, text := range []string{"k: " + s + "\n", "k:\n  " + s + ": v\n"} {
			want, err := kubeyaml.YAMLToJSON([]byte(text))
			if err != nil {
				continue
			}
			if got, err := read("f.yaml", text); err != nil || got[0] != "1 "+string(want) {
				t.Errorf("%q: got %v, %v; kubectl reads %s", text, got, err, want)
			}
		}
	}
}

func TestStringKeepsTheTextAsTyped(t *testing.T) {
	docs, err := yamldoc.Read("f", []byte("a: {version: 1.30, account: 012345678901, none: null}"))
	if err != nil {
		t.Fatal(err)
	}
	for key, want := range map[string]string{"version": "1.30", "account": "012345678901", "none": "", "absent": ""} {
		if got := yamldoc.String(docs[0].Root, "a", key); got != want {
			t.Errorf("%s: got %q, want %q", key, got, want)
		}
	}
}

func FuzzRead(f *testing.F) {
	for _, seed := range []string{"a: &a {b: [1, on]}\nc: {<<: *a}\n--- # c\nd: |\n  x\n...\n", "{\"a\":[1,{}]}\t[]", "\xff\xfea\x00", "? [a]\n: !!binary x"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		docs, err := yamldoc.Read("f", []byte(text))
		if e, ok := errors.AsType[*yamldoc.Error](err); err != nil && (!ok || e.File != "f" || e.Line < 1) {
			t.Fatalf("error without a place: %v", err)
		}
		for _, d := range docs {
			if data, err := d.JSON(); err == nil && !json.Valid(data) || d.Line < 1 {
				t.Fatalf("line %d: %s", d.Line, data)
			}
		}
	})
}
