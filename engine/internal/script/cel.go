package script

import (
	"fmt"
	"sync"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/ext"
)

// maxCELCost bounds the work of one expression. It is the limit that Kubernetes sets for a validation rule.
const maxCELCost = 1_000_000

// celEnvironment is made at first use, so that a node with no expression pays nothing for it.
var celEnvironment = sync.OnceValues(func() (*cel.Env, error) {
	return cel.NewEnv(
		cel.DefaultUTCTimeZone(true), cel.CrossTypeNumericComparisons(true), cel.OptionalTypes(),
		ext.Strings(), ext.Sets(), ext.Encoders(),
	)
})

// CheckCEL says what is wrong with the syntax of an expression.
func CheckCEL(expression string) error {
	_, err := compileCEL(expression)
	return err
}

// compileCEL checks no types, since the variables are the fields of an object of any kind.
func compileCEL(expression string) (cel.Program, error) {
	environment, err := celEnvironment()
	if err != nil {
		return nil, err
	}
	parsed, issues := environment.Parse(expression)
	if all := issues.Errors(); len(all) > 0 {
		return nil, fmt.Errorf("column %d: %s", all[0].Location.Column()+1, all[0].Message)
	}
	return environment.Program(parsed, cel.CostLimit(maxCELCost))
}

// IsTrue evaluates a CEL expression.
func IsTrue(expression string, variables map[string]any) (bool, error) {
	program, err := compileCEL(expression)
	if err != nil {
		return false, err
	}
	value, _, err := program.Eval(variables)
	if err != nil {
		return false, err
	}
	result, isBool := value.Value().(bool)
	if !isBool {
		return false, fmt.Errorf("it gives a %s, and not true or false", value.Type().TypeName())
	}
	return result, nil
}
