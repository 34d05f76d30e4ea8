package health

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/google/cel-go/cel"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/utils/lru"

	"github.com/windlass-cd/windlass/internal/resource"
)

const (
	// maxCost is thousands of times what a walk over the conditions takes.
	maxCost       = 200_000
	maxExpression = 10_000
)

// These only remember the results of pure functions: a rule is judged on every
// status write, and compiling takes far longer than evaluating.
var (
	compiled    = lru.New(512)
	environment = sync.OnceValues(func() (*cel.Env, error) {
		options := []cel.EnvOption{
			cel.OptionalTypes(), cel.CrossTypeNumericComparisons(true), cel.ParserExpressionSizeLimit(maxExpression),
			cel.Variable("self", cel.DynType),
		}
		for _, name := range topLevelFields {
			options = append(options, cel.Variable(name, cel.DynType))
		}
		return cel.NewEnv(options...)
	})
)

var topLevelFields = []string{"apiVersion", "kind", "metadata", "spec", "status", "data"}

// program is a compiled rule. An expression that was not given is nil.
type program struct {
	healthy, failed, message cel.Program
	err                      error
}

// Compile reports what is wrong with a rule.
func Compile(rule resource.HealthRule) error { return programOf(rule).err }

func programOf(rule resource.HealthRule) program {
	if p, ok := compiled.Get(rule); ok {
		return p.(program)
	}
	healthy, err1 := compile("healthy", rule.Healthy, cel.BoolType)
	failed, err2 := compile("failed", rule.Failed, cel.BoolType)
	message, err3 := compile("message", rule.Message, cel.StringType)
	if healthy == nil && err1 == nil {
		err1 = errors.New("healthy: an expression is required")
	}
	p := program{healthy, failed, message, cmp.Or(err1, err2, err3)}
	compiled.Add(rule, p)
	return p
}

func compile(field, source string, want *cel.Type) (cel.Program, error) {
	if strings.TrimSpace(source) == "" {
		return nil, nil
	}
	env, err := environment()
	if err != nil {
		return nil, err
	}
	ast, issues := env.Compile(source)
	if errs := issues.Errors(); len(errs) > 0 {
		if at := errs[0].Location; at.Line() > 0 {
			field = fmt.Sprintf("%s: at %d:%d of the expression", field, at.Line(), at.Column()+1)
		}
		return nil, fmt.Errorf("%s: %s", field, brief(errs[0].Message))
	}
	if got := ast.OutputType(); !got.IsExactType(want) && !got.IsExactType(cel.DynType) {
		return nil, fmt.Errorf("%s: the expression gives %s, but must give %s", field, got, want)
	}
	return env.Program(ast, cel.CostLimit(maxCost))
}

func byRule(object *unstructured.Unstructured, rule resource.HealthRule) resource.Health {
	p := programOf(rule)
	if p.err != nil {
		return failed("health rule: " + p.err.Error())
	}
	input := variables(object)
	// An expression fails to evaluate mostly because the operator has yet to
	// write the field that it reads, which is no verdict either way.
	broken, _ := evaluate[bool](p.failed, input)
	healthy, err := evaluate[bool](p.healthy, input)
	if healthy && !broken {
		return ready("")
	}
	message, _ := evaluate[string](p.message, input)
	message = cmp.Or(message, complaint(object))
	switch {
	case broken:
		return failed(cmp.Or(message, "its health rule says that it failed"))
	case message != "":
		return waiting("%s", message)
	case input["status"] == nil:
		return waiting("it has no status yet")
	case err != nil:
		return waiting("health rule: %v", err)
	}
	return waiting("its health rule is not met yet")
}

func variables(object *unstructured.Unstructured) map[string]any {
	fields := current(object)
	if object.GetKind() == "Secret" {
		// A message ends up in the status branch, so a rule sees only the keys.
		keys := map[string]any{}
		data, _ := fields["data"].(map[string]any)
		for key := range data {
			keys[key] = ""
		}
		fields["data"] = keys
		fields["metadata"] = map[string]any{"name": object.GetName(), "namespace": object.GetNamespace()}
	}
	input := map[string]any{"self": fields}
	for _, name := range topLevelFields {
		if value, ok := fields[name]; ok {
			input[name] = value
		}
	}
	return input
}

func evaluate[T any](p cel.Program, input map[string]any) (result T, err error) {
	if p == nil {
		return result, nil
	}
	value, _, err := p.Eval(input)
	if err != nil {
		return result, err
	}
	result, ok := value.Value().(T)
	if !ok {
		return result, fmt.Errorf("the expression gives %s, but must give %T", value.Type().TypeName(), result)
	}
	return result, nil
}

// complaint returns what the conditions say is wrong, if anything.
func complaint(object *unstructured.Unstructured) string {
	for _, c := range conditions(object) {
		good := slices.Contains([]string{"Ready", "Available"}, c.kind)
		bad := slices.Contains([]string{"NotReady", "Stalled", "Failed", "Degraded"}, c.kind)
		switch {
		case c.stale && (good || bad):
			return unobserved().Message
		case good && !c.holds(), bad && c.holds():
			return c.String()
		}
	}
	return ""
}
