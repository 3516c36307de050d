package syncer

import (
	"fmt"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/live"
	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/store/model"
)

const (
	// defaultStatusWait is how long a wave waits for an object whose controller may never report that it is Healthy.
	defaultStatusWait = 2 * time.Minute
	// statusWaitAnnotation gives one object another limit.
	statusWaitAnnotation = "reckon/status-wait"
)

// stopsWaiting reports whether a wave has waited long enough for an object that may never become Healthy, although
// nothing has failed. If so, it says that in the log and in the object's step, if the object has one.
func (s *Sync) stopsWaiting(key model.ResourceKey, current *manifest.Object, now *live.Entry) bool {
	if !now.HealthMayLast {
		return false
	}
	limit, remark := statusWait(current)
	if time.Since(s.waveWaitBegan) < limit {
		return false
	}

	message := fmt.Sprintf("not waited for beyond %s%s; it is %s: %s", limit, remark, now.Health, now.Message)
	s.job.Log.Warn("the sync goes on without an object's health", "object", key.String(), "why", message)
	for _, st := range s.steps {
		// A hook may run in several stages, and only the run that is pending is meant.
		isAwaited := st.Action != model.RunHook || st.Result == model.Pending
		if st.ResourceKey == key && st.tried && isAwaited {
			st.Message = message
			// What the step saw of the object is older than what comparisons have seen during the wait.
			s.owner.StepChanged(Update{Position: st.position, Step: st.Step, Version: st.item.Version})
		}
	}
	return true
}

// statusWait returns an object's limit, and a remark if its annotation cannot be used.
func statusWait(o *manifest.Object) (limit time.Duration, remark string) {
	text, isSet := o.GetAnnotations()[statusWaitAnnotation]
	if !isSet {
		return defaultStatusWait, ""
	}
	limit, err := api.ParseDuration(text)
	if err != nil {
		return defaultStatusWait, " (" + statusWaitAnnotation + " is not a duration such as 10m)"
	}
	return limit, ""
}
