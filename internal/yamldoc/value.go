package yamldoc

import (
	"encoding/base64"
	"encoding/json"
	"math"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// JSON returns a node of a Document as compact JSON with sorted keys.
func JSON(n *yaml.Node) ([]byte, error) {
	v, err := Value(n)
	if err != nil {
		return nil, err
	}
	return json.Marshal(v)
}

// Value returns a node of a Document as kubectl reads it, by the rules of YAML
// 1.1: map[string]any, []any, string, bool, int64, uint64, float64 or nil.
func Value(n *yaml.Node) (any, error) {
	switch {
	case n == nil:
		return nil, nil
	case n.Kind == yaml.MappingNode:
		m := make(map[string]any, len(n.Content)/2)
		for key, value := range Pairs(n) {
			name, err := keyName(key)
			if err != nil {
				return nil, err
			}
			if IsNull(key) {
				return nil, Errorf("", key.Line, "a key is null; quote it")
			}
			if m[name], err = Value(value); err != nil {
				return nil, err
			}
		}
		return m, nil
	case n.Kind == yaml.SequenceNode:
		list := make([]any, len(n.Content))
		for i, child := range n.Content {
			var err error
			if list[i], err = Value(child); err != nil {
				return nil, err
			}
		}
		return list, nil
	}
	v, err := scalar(n)
	if f, ok := v.(float64); ok && (math.IsInf(f, 0) || math.IsNaN(f)) {
		return nil, Errorf("", n.Line, "JSON has no infinity or NaN; quote the value")
	}
	return v, err
}

// keyName spells a key as kubectl does, for which `on` is "true".
func keyName(key *yaml.Node) (string, error) {
	if key.Kind != yaml.ScalarNode {
		return "", Errorf("", key.Line, "a map or list is used as a key; quote a value that starts with {{")
	}
	v, err := scalar(key)
	switch v := v.(type) {
	case string:
		return v, nil
	case bool:
		return strconv.FormatBool(v), nil
	case int64:
		return strconv.FormatInt(v, 10), nil
	case float64:
		s := strconv.FormatFloat(v, 'g', -1, 32)
		if special, ok := map[string]string{"+Inf": ".inf", "-Inf": "-.inf", "NaN": ".nan"}[s]; ok {
			return special, nil
		}
		return s, nil
	}
	return key.Value, err
}

func scalar(n *yaml.Node) (any, error) {
	if n.Style == 0 {
		return Plain(n.Value), nil
	}
	if n.Style&yaml.TaggedStyle == 0 {
		return n.Value, nil
	}
	v := Plain(n.Value)
	var fits bool
	switch n.Tag {
	case "!!binary":
		data, err := base64.StdEncoding.DecodeString(n.Value)
		v, fits = string(data), err == nil
	case "!!null":
		fits = v == nil
	case "!!bool":
		_, fits = v.(bool)
	case "!!int":
		switch v.(type) {
		case int64, uint64:
			fits = true
		}
	case "!!float":
		if i, ok := v.(int64); ok {
			v = float64(i)
		}
		_, fits = v.(float64)
	default:
		return n.Value, nil
	}
	if !fits {
		return nil, Errorf("", n.Line, "the value is not a %s", n.Tag)
	}
	return v, nil
}

var decimal = regexp.MustCompile(`^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$`)

// Plain returns what kubectl takes unquoted text for.
func Plain(text string) any {
	switch text {
	case "", "~", "null", "Null", "NULL":
		return nil
	case "true", "True", "TRUE", "yes", "Yes", "YES", "y", "Y", "on", "On", "ON":
		return true
	case "false", "False", "FALSE", "no", "No", "NO", "n", "N", "off", "Off", "OFF":
		return false
	case ".inf", ".Inf", ".INF", "+.inf", "+.Inf", "+.INF":
		return math.Inf(1)
	case "-.inf", "-.Inf", "-.INF":
		return math.Inf(-1)
	case ".nan", ".NaN", ".NAN":
		return math.NaN()
	}
	switch c := text[0]; {
	case c == '.':
		if f, err := strconv.ParseFloat(text, 64); err == nil {
			return f
		}
	case c == '+' || c == '-' || '0' <= c && c <= '9':
		if v, ok := number(strings.ReplaceAll(text, "_", "")); ok {
			return v
		}
	}
	return text
}

func number(digits string) (any, bool) {
	if i, err := strconv.ParseInt(digits, 0, 64); err == nil {
		return i, true
	}
	if u, err := strconv.ParseUint(digits, 0, 64); err == nil {
		return u, true
	}
	if signed, ok := strings.CutPrefix(digits, "0b"); ok {
		i, err := strconv.ParseInt(signed, 2, 64)
		return i, err == nil
	}
	f, err := strconv.ParseFloat(digits, 64)
	return f, err == nil && decimal.MatchString(digits)
}
