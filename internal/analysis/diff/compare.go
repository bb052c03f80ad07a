package diff

// Changes is what changed from one recording to another.
type Changes struct {
	Before *Recording `json:"before"`
	After  *Recording `json:"after"`
	// Profiles has the measures that both have.
	Profiles []ProfileChange `json:"profiles"`
	Routes   []RouteChange   `json:"routes"`
	// MoreRoutes is how many did not fit in Routes.
	MoreRoutes int `json:"moreRoutes,omitempty"`
	// Goroutines is set if they are all that both have.
	Goroutines *GoroutineChanges `json:"goroutines,omitempty"`
}

// ProfileChange is the change of one measure.
type ProfileChange struct {
	Mode string `json:"mode"`
	Unit string `json:"unit"`
	// Per is what amounts are divided by: "request", "second", or "" for live memory and for a moment's totals.
	Per       string       `json:"per"`
	Total     Change       `json:"total"`
	Sites     []SiteChange `json:"sites"`
	MoreSites int          `json:"moreSites,omitempty"`
}

// PerRequest reports whether both recordings have requests to divide by.
func (c *Changes) PerRequest() bool { return c.Before.Requests > 0 && c.After.Requests > 0 }

// Compare says what changed from a to b, with up to rows lines in each list, or all if that is not above 0.
func Compare(a, b *Recording, rows int) Changes {
	c := Changes{Before: a, After: b, Profiles: []ProfileChange{}, Routes: []RouteChange{}}
	for _, m := range Measures {
		if !a.Has(m) || !b.Has(m) {
			continue
		}
		before, after := scaled{a.sites[m], 1}, scaled{b.sites[m], 1}
		p := ProfileChange{Mode: m.Name, Unit: m.Unit}
		switch {
		case m.IsLevel(), a.IsMoment() || b.IsMoment():
		case c.PerRequest():
			p.Per, before.per, after.per = "request", float64(a.Requests), float64(b.Requests)
		default:
			p.Per, before.per, after.per = "second", a.Duration.Seconds(), b.Duration.Seconds()
		}
		p.Total, p.Sites = compareSites(before, after)
		p.Sites, p.MoreSites = firstOf(p.Sites, rows)
		c.Profiles = append(c.Profiles, p)
	}
	if c.PerRequest() {
		c.Routes, c.MoreRoutes = firstOf(compareRoutes(a.routes, b.routes), rows)
	} else if len(c.Profiles) == 0 && len(a.census.counts) > 0 && len(b.census.counts) > 0 {
		c.Goroutines = compareGoroutines(a, b, rows)
	}
	return c
}

func firstOf[T any](all []T, most int) (kept []T, more int) {
	if most <= 0 || most > len(all) {
		most = len(all)
	}
	return append([]T{}, all[:most]...), len(all) - most
}
