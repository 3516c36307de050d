package app

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/reckon-cd/reckon/engine/internal/cluster"
	"github.com/reckon-cd/reckon/engine/internal/plan"
	"github.com/reckon-cd/reckon/engine/internal/schedule"
	"github.com/reckon-cd/reckon/store/model"
)

// news is what the watches have reported and no pass has yet looked into.
type news struct {
	// interests is what the watches were last asked for. The comparing gate guards it.
	interests []cluster.Interest

	mu       sync.Mutex
	versions map[model.ResourceKey]model.LiveVersion
}

func (n *news) put(key model.ResourceKey, version model.LiveVersion) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.versions == nil {
		n.versions = map[model.ResourceKey]model.LiveVersion{}
	}
	n.versions[key] = version
}

func (n *news) take() map[model.ResourceKey]model.LiveVersion {
	n.mu.Lock()
	defer n.mu.Unlock()
	taken := n.versions
	n.versions = nil
	return taken
}

// wake asks for a pass that looks only at what is known to have changed.
func (a *App) wake() {
	if a.served.Load() {
		a.queue.Add(schedule.Request{Level: model.Recent, At: time.Now(), Woken: true})
	}
}

// alert tells the application, and any sync of its that waits, that one of its objects has changed.
func (a *App) alert() {
	schedule.Signal(a.nudge)
	a.wake()
}

// watch keeps the watches on the objects that the pass looked at.
func (p *pass) watch() {
	var interests []cluster.Interest
	if p.served.Load() && p.config.Settings.Watch {
		if p.head == nil {
			// The watches will say when the cluster is back.
			return
		}
		for _, it := range slices.Concat(p.head.wanted, p.head.extras) {
			// A sync is about to give most of the rest a label, and so another watch.
			if it.served() && !inside(it.ref()) && (!p.mayWrite || p.state.AppliedRevision.ID != "") {
				interests = append(interests, p.interest(it))
			}
		}
	}
	if a := p.App; !slices.Equal(interests, a.news.interests) {
		a.news.interests = interests
		a.Target.Watch(a.name, interests, func(key model.ResourceKey, version model.LiveVersion) {
			a.news.put(key, version)
			a.alert()
		})
	}
}

// pace keeps failed syncs and endless heals from hammering the cluster. It is on
// the steady clock and in memory alone, so a restart tries again at once.
type pace struct {
	retryAt time.Time
	heals   map[model.ResourceKey]streak
	timer   *time.Timer
	// failedHooks is the render with whose hooks a removal was last tried.
	failedHooks string
}

// streak counts the heals of one object that came in quick succession.
type streak struct {
	count int
	last  time.Time
	// manager is the last that is known to have changed the object.
	manager string
}

func (s streak) over() bool { return plan.NextStreak(s.count, time.Since(s.last)) == 1 }

func (p *pace) healed(key model.ResourceKey, manager string) {
	for other, s := range p.heals {
		if s.over() {
			delete(p.heals, other)
		}
	}
	p.heals[key] = streak{p.heals[key].count + 1, time.Now(), cmp.Or(manager, p.heals[key].manager)}
}

func (p *pace) healIn(key model.ResourceKey) time.Duration {
	s, ok := p.heals[key]
	if !ok {
		return 0
	}
	return max(0, plan.HealPause(s.count)-time.Since(s.last))
}

func (p *pace) fighting(key model.ResourceKey) bool {
	s, ok := p.heals[key]
	return ok && plan.HealPause(s.count) > 0 && !s.over()
}

// wakeIn replaces the pending wake-up; zero cancels it.
func (p *pace) wakeIn(d time.Duration, wake func()) {
	if p.timer != nil {
		p.timer.Stop()
	}
	if p.timer = nil; d > 0 {
		p.timer = time.AfterFunc(d, wake)
	}
}

func (a *App) wakeIn(d time.Duration) {
	if a.served.Load() {
		a.pace.wakeIn(d, a.wake)
	}
}
