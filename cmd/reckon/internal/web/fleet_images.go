package web

import (
	"context"
	"strings"

	hubstore "github.com/reckon-cd/reckon/store/hub"
	"github.com/reckon-cd/reckon/store/model"
)

const imagesPerPage = 100

// imageList is the images of the fleet or, if the address names one, the places where that runs.
type imageList struct {
	Images []model.ImageUse
	Places []imagePlace
	Pager  pager
}

type imagePlace struct {
	Site, Link string
	Line       appLine
}

func imagesPage(ctx context.Context, v *fleetView) error {
	var page imageList
	image := v.param("image")
	if image == "" {
		uses, err := v.db.ImageUses(ctx, v.At, strings.TrimSpace(v.param("q")), v.pageLimit(imagesPerPage))
		if err != nil {
			return err
		}
		page.Images, page.Pager = pageOf(v.pageView, uses, imagesPerPage)
		return v.show("images", "Images", page)
	}

	states, err := v.db.States(ctx, v.At, hubstore.StateFilter{Image: image, Limit: v.pageLimit(sitesPerPage)})
	if err != nil {
		return err
	}
	states, page.Pager = pageOf(v.pageView, states, sitesPerPage)
	for _, s := range states {
		place := imagePlace{Site: s.Site, Link: v.siteAppLink(s.Site, s.Name), Line: lineOf(s)}
		page.Places = append(page.Places, place)
	}
	return v.show("image", image, page)
}
