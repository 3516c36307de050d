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

const chunk = "health.lua"

// CheckLua reports a syntax error.
func CheckLua(source string) error {
	if _, err := parse.Parse(strings.NewReader(source), chunk); err != nil {
		return errors.New(strings.Join(strings.Fields(err.Error()), " "))
	}
	return nil
}

// Health runs a script on the global obj, and returns the status and message of
// the table that it returns. ok is false if it returns nil.
func Health(source string, openLibs bool, object map[string]any) (status, message string, ok bool, err error) {
	state := sandbox(openLibs)
	defer state.Close()
	ctx, stop := limited()
	defer stop()
	state.SetContext(ctx)
	state.SetGlobal("obj", toLua(state, object))
	function, err := state.Load(strings.NewReader(source), chunk)
	if err == nil {
		err = state.CallByParam(lua.P{Fn: function, NRet: 1, Protect: true})
	}
	if failure, failed := errors.AsType[*lua.ApiError](err); failed {
		return "", "", false, cmp.Or(context.Cause(ctx), errors.New(strings.TrimSpace(failure.Object.String())))
	}
	switch result := state.Get(-1).(type) {
	case *lua.LTable:
		return lua.LVAsString(result.RawGetString("status")), lua.LVAsString(result.RawGetString("message")), true, nil
	case *lua.LNilType:
		return "", "", false, err
	default:
		return "", "", false, fmt.Errorf("it returned a %s, not a table", result.Type())
	}
}

func sandbox(openLibs bool) *lua.LState {
	state := lua.NewState(lua.Options{SkipOpenLibs: true, RegistrySize: 512, RegistryMaxSize: 1 << 16, MinimizeStackMemory: true})
	libraries := []lua.LGFunction{lua.OpenBase, lua.OpenTable, lua.OpenOs}
	if openLibs {
		libraries = append(libraries, lua.OpenString, lua.OpenMath)
	}
	for _, open := range libraries {
		state.Push(state.NewFunction(open))
		state.Call(0, 0)
	}
	clock := state.NewTable()
	for _, name := range []string{"time", "date"} {
		clock.RawSetString(name, state.GetField(state.GetGlobal("os"), name))
	}
	state.SetGlobal("os", clock)
	for _, name := range []string{"dofile", "loadfile", "module", "collectgarbage", "_printregs"} {
		state.SetGlobal(name, lua.LNil)
	}
	state.Register("print", func(*lua.LState) int { return 0 })
	// Scripts ask for the libraries that they have, and get no file.
	state.Register("require", func(s *lua.LState) int {
		name := s.CheckString(1)
		library, ok := s.GetGlobal(name).(*lua.LTable)
		if !ok {
			s.RaiseError("the module %s is not available", name)
		}
		s.Push(library)
		return 1
	})
	if text, ok := state.GetGlobal("string").(*lua.LTable); ok {
		text.RawSetString("rep", state.NewFunction(repeat))
	}
	return state
}

// repeat is string.rep with a bound, since it takes all its memory in one step.
func repeat(s *lua.LState) int {
	text, count := s.CheckString(1), max(s.CheckInt(2), 0)
	if len(text) > 0 && count > 1<<20/len(text) {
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
		// In order, so that a message made with pairs is the same each time.
		for _, key := range slices.Sorted(maps.Keys(value)) {
			table.RawSetString(key, toLua(state, value[key]))
		}
		return table
	}
	return lua.LNil
}
