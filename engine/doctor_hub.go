package engine

import (
	"errors"

	"github.com/reckon-cd/reckon/engine/internal/hub"
)

// checkHub says how the daemon's last report went.
func (d *doctor) checkHub() {
	settings := d.preview.settings
	if settings.Hub.URL == "" {
		if settings.Hub.TokenFile != "" {
			d.add("hub", Skipped, settings.Site.Name+" reports by 'reckon export'", "")
		}
		return
	}
	dir := StateDir(d.options.StateDir)
	trouble, err := hub.LastError(dir)
	switch {
	case !dir.Held():
		d.add("hub", Warned, "nothing is reported while the daemon is stopped", "start the daemon")
	case errors.Is(err, hub.ErrNoReport):
		d.add("hub", Warned, err.Error(), "wait for the first to end, and run 'reckon doctor' again")
	case err == nil && trouble != "":
		d.addWithRemedy("hub", Warned, trouble)
	default:
		d.judge("hub", err, "the last report of "+settings.Site.Name+" has arrived")
	}
}
