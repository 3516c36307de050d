package api

// Plugin is a program on the node that renders a source.
type Plugin struct {
	// Name includes the version, if the plugin has one.
	Name             string
	Init, Generate   Command
	Discover         Discovery
	PreserveFileMode bool
	// Public is set if the plugin's output holds no secret outside Secrets.
	Public bool
}

// Plugins holds plugins by name. One with a mistake has no Generate, and fails the applications that it would serve.
type Plugins map[string]Plugin

// Command is a program with its arguments.
type Command []string

// Discovery says which folders a plugin is for. At most one field is set.
type Discovery struct {
	FileName, Glob string
	Command        Command
}

// IsSet reports whether the plugin can be chosen without being named.
func (d Discovery) IsSet() bool { return d.FileName != "" || d.Glob != "" || len(d.Command) > 0 }
