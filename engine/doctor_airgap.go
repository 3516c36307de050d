package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/images"
	"github.com/reckon-cd/reckon/engine/internal/images/hosts"
	"github.com/reckon-cd/reckon/store/disk"
)

// checkRuntime looks whether the container runtime pulls from the node's registry. Its files may be for root alone.
func (d *doctor) checkRuntime(settings api.Settings) {
	const check, remedy = "runtime", "run 'sudo reckon registry configure'"
	address := settings.Registry.Listen
	if address == "" {
		return
	}
	var plan RuntimePlan
	hostsDir, err := os.ReadFile(StateDir(d.options.StateDir).HostsDirNote())
	if err == nil || errors.Is(err, fs.ErrNotExist) {
		plan, err = planRuntime("/", string(hostsDir), address)
	}

	verdict := Failed
	if plan.IsGuess {
		verdict = Warned
	}
	switch {
	case errors.Is(err, hosts.ErrNoRuntime), errors.Is(err, fs.ErrPermission):
		d.addWithRemedy(check, Warned, err.Error())
	case err != nil:
		d.judge(check, err, "")
	case len(plan.Edits) > 0:
		message := fmt.Sprintf("%s does not pull from %s first: see %s", plan.Runtime, address, plan.Edits[0].File)
		d.add(check, verdict, message, remedy)
	case len(plan.Warnings) == 0:
		d.add(check, Passed, fmt.Sprintf("%s pulls from %s first", plan.Runtime, address), "")
	}
	for _, warning := range plan.Warnings {
		d.addWithRemedy(check, verdict, warning)
	}
}

// checkRegistry looks whether the node's images are all there, and are served.
func (d *doctor) checkRegistry(ctx context.Context) {
	const check = "registry"
	dir, address := StateDir(d.options.StateDir), d.preview.settings.Registry.Listen
	store := images.Store(dir.Images())
	catalog, err := store.Catalog()
	switch {
	case address == "" && len(catalog.Images) == 0:
		return
	case err != nil:
		d.judge(check, err, "")
		return
	}
	for _, image := range catalog.Images {
		if !store.LooksIntact(image) {
			d.add(check, Failed, image.Name+" has lost or damaged layers", "import a full bundle that has it")
		}
	}

	switch held := fmt.Sprintf("images: %d", len(catalog.Images)); {
	case address == "":
		d.add(check, Warned, "bundles have brought images, and none is served", "set registry.listen in reckon.yaml")
	case !dir.Held():
		d.add(check, Warned, "no daemon is running, so no pod can pull from "+address, "start the service")
	default:
		d.judge(check, pingRegistry(ctx, address), address+" answers; "+held)
	}
}

func pingRegistry(ctx context.Context, address string) error {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+address+"/v2/", nil)
	if err != nil {
		return err
	}
	// This follows no redirect, and uses no proxy.
	response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(req)
	if err != nil {
		return fmt.Errorf("%s does not answer: %w; see 'reckon status' and the daemon's log", address, err)
	}
	defer response.Body.Close()
	if response.Header.Get(images.ProductHeader) == "" {
		return fmt.Errorf("another program answers on %s; stop that one, or change registry.listen", address)
	}
	return nil
}

// checkStorage shows what takes the room in the state folder.
func (d *doctor) checkStorage() {
	dir := StateDir(d.options.StateDir)
	stores := []struct{ name, path string }{
		{"images", dir.Images()}, {"imports", dir.Private("imports")}, {"git mirrors", dir.Private("mirrors")},
		{"charts", dir.Private("charts")}, {"chart indexes", dir.Private("indexes")},
		{"renders", dir.ManifestCache()}, {"logs", dir.Logs()}, {"backup", dir.Backup()},
	}
	var sizes []string
	for _, store := range stores {
		size, err := disk.Used(store.path)
		if err != nil {
			// The check of the disk has said that the folder is not this user's.
			d.add("storage", Skipped, err.Error(), "")
			return
		}
		if size > 0 {
			sizes = append(sizes, store.name+" "+disk.Size(size))
		}
	}
	d.add("storage", Passed, cmp.Or(strings.Join(sizes, ", "), "nothing is kept yet"), "")
}
