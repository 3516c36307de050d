package web

import (
	"context"
	"slices"

	"github.com/reckon-cd/reckon/store/model"
)

// setDetail is an ApplicationSet. The history keeps its events, but not who its members were. So the past shows
// those of its present members that existed then, without their places in a rollout.
type setDetail struct {
	model.AppSet
	Members []setMember
	Events  []model.Notice
}

type setMember struct {
	Line appLine
	model.SetChild
}

func setPage(ctx context.Context, v *nodeView) error {
	name := v.request.PathValue("set")
	sets, err := v.db.AppSets(ctx)
	if err != nil {
		return err
	}
	notices, err := v.db.Notices(ctx, model.Period{Until: v.At}, 0)
	if err != nil {
		return err
	}
	notices = slices.DeleteFunc(notices, func(n model.Notice) bool {
		return n.Subject != name || n.Type != model.SetChanged && n.Type != model.RolloutMoved
	})

	page := setDetail{AppSet: model.AppSet{Name: name}}
	page.Events, _ = firstOf(notices, recordsPerPage)
	if i := slices.IndexFunc(sets, func(s model.AppSet) bool { return s.Name == name }); i >= 0 {
		page.AppSet = sets[i]
	} else if len(notices) == 0 {
		return notFound("No ApplicationSet is called %q.", name)
	}

	lines, err := v.appLines(ctx, "")
	if err != nil {
		return err
	}
	for _, child := range page.Applications {
		if i := slices.IndexFunc(lines, func(line appLine) bool { return line.Name == child.Name }); i >= 0 {
			page.Members = append(page.Members, setMember{Line: lines[i], SetChild: child})
		}
	}
	return v.show("set", name, page)
}
