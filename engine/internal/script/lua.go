package script

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	lua "github.com/yuin/gopher-lua"
	"github.com/yuin/gopher-lua/parse"
)

const (
	// chunkName is the name that a script has in error messages.
	chunkName = "health.lua"

	initialStackSize = 512
	maxStackSize     = 1 << 16
	maxRepeatSize    = 1 << 20
)

// CheckLua reports a syntax error.
func CheckLua(source string) error {
	if _, err := parse.Parse(strings.NewReader(source), chunkName); err != nil {
		return errors.New(strings.Join(strings.Fields(err.Error()), " "))
	}
	return nil
}

// Health runs a script on the global obj, and returns the status and message of
// the table that it returns. ok is false if it returns nil.
func Health(source string, openLibs bool, object map[string]any) (status, message string, ok bool, err error) {
	state := newSandbox(openLibs)
	defer state.Close()
	ctx, stop := withLimits()
	defer stop()
	state.SetContext(ctx)
	state.SetGlobal("obj", toLua(state, object))

	if err := run(state, source); err != nil {
		return "", "", false, cmp.Or(context.Cause(ctx), withoutTraceback(err))
	}
	switch result := state.Get(-1).(type) {
	case *lua.LTable:
		status = lua.LVAsString(result.RawGetString("status"))
		message = lua.LVAsString(result.RawGetString("message"))
		return status, message, true, nil
	case *lua.LNilType:
		return "", "", false, nil
	default:
		return "", "", false, fmt.Errorf("it returned a %s, not a table", result.Type())
	}
}

// run leaves the script's result on top of the stack.
func run(state *lua.LState, source string) error {
	function, err := state.Load(strings.NewReader(source), chunkName)
	if err != nil {
		return err
	}
	return state.CallByParam(lua.P{Fn: function, NRet: 1, Protect: true})
}

func withoutTraceback(err error) error {
	if failure, ok := errors.AsType[*lua.ApiError](err); ok {
		return errors.New(strings.TrimSpace(failure.Object.String()))
	}
	return err
}

// newSandbox returns an interpreter with no access to the host. openLibs adds the string and math libraries.
func newSandbox(openLibs bool) *lua.LState {
	state := lua.NewState(lua.Options{
		SkipOpenLibs:        true,
		RegistrySize:        initialStackSize,
		RegistryMaxSize:     maxStackSize,
		MinimizeStackMemory: true,
	})
	libraries := []lua.LGFunction{lua.OpenBase, lua.OpenTable, lua.OpenOs}
	if openLibs {
		libraries = append(libraries, lua.OpenString, lua.OpenMath)
	}
	for _, open := range libraries {
		state.Push(state.NewFunction(open))
		state.Call(0, 0)
	}

	// Of the os library, only the clock stays.
	clock := state.NewTable()
	for _, name := range []string{"time", "date"} {
		clock.RawSetString(name, state.GetField(state.GetGlobal("os"), name))
	}
	state.SetGlobal("os", clock)

	for _, name := range []string{"dofile", "loadfile", "module", "collectgarbage", "_printregs"} {
		state.SetGlobal(name, lua.LNil)
	}
	state.Register("print", func(*lua.LState) int { return 0 })
	state.Register("require", requireLoaded)
	if text, ok := state.GetGlobal("string").(*lua.LTable); ok {
		text.RawSetString("rep", state.NewFunction(repeat))
	}
	return state
}

// requireLoaded replaces require. It returns a library that is open already, and never reads a file.
func requireLoaded(s *lua.LState) int {
	name := s.CheckString(1)
	library, ok := s.GetGlobal(name).(*lua.LTable)
	if !ok {
		s.RaiseError("the module %s is not available", name)
	}
	s.Push(library)
	return 1
}

// repeat replaces string.rep, which takes all its memory in one step and so needs a limit of its own.
func repeat(s *lua.LState) int {
	text := s.CheckString(1)
	count := max(s.CheckInt(2), 0)
	if len(text) > 0 && count > maxRepeatSize/len(text) {
		s.RaiseError("string.rep would make over 1 MiB")
	}
	s.Push(lua.LString(strings.Repeat(text, count)))
	return 1
}

func toLua(state *lua.LState, value any) lua.LValue {
	switch value := value.(type) {
	case bool:
		return lua.LBool(value)
	case int64:
		return lua.LNumber(value)
	case float64:
		return lua.LNumber(value)
	case string:
		return lua.LString(value)
	case []any:
		table := state.CreateTable(len(value), 0)
		for _, item := range value {
			table.Append(toLua(state, item))
		}
		return table
	case map[string]any:
		table := state.CreateTable(0, len(value))
		// The keys are sorted, so that a message built with pairs() is the same each time.
		for _, key := range slices.Sorted(maps.Keys(value)) {
			table.RawSetString(key, toLua(state, value[key]))
		}
		return table
	}
	return lua.LNil
}
