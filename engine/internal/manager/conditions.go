package manager

import (
	"maps"
	"slices"
	"sync"

	"github.com/reckon-cd/reckon/store/model"
)

// nodeConditions holds what keeps the whole node from being updated. Every application shows them, so that they reach
// 'reckon status', the history and the webhooks like any other. It is safe for concurrent use.
type nodeConditions struct {
	mu       sync.Mutex
	messages map[model.ConditionType][]string
}

func (n *nodeConditions) all() (conditions []model.Condition) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, kind := range slices.Sorted(maps.Keys(n.messages)) {
		for _, message := range n.messages[kind] {
			conditions = append(conditions, model.Condition{Type: kind, Message: message})
		}
	}
	return conditions
}

func (n *nodeConditions) set(kind model.ConditionType, messages []string) (changed bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if slices.Equal(n.messages[kind], messages) {
		return false
	}
	if n.messages == nil {
		n.messages = map[model.ConditionType][]string{}
	}
	n.messages[kind] = messages
	return true
}

// SetConditions replaces the node's conditions of one type, and has a daemon record the change at once.
func (m *Manager) SetConditions(kind model.ConditionType, messages ...string) {
	if !m.conditions.set(kind, messages) || !m.isDaemon() {
		return
	}
	for _, app := range m.current.Load().apps {
		app.Wake()
	}
}
