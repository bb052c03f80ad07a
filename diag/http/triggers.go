package diaghttp

import (
	"fmt"
	"log"
	"math"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/diagpipe/diagpipe/diag/eventpipe"
	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/fault"
	"github.com/diagpipe/diagpipe/internal/parse"
	"github.com/diagpipe/diagpipe/internal/pipe"
	"github.com/diagpipe/diagpipe/internal/query"
	"github.com/diagpipe/diagpipe/internal/serve/config"
	"github.com/diagpipe/diagpipe/internal/store/trigger"
)

func triggerRoutes() []route {
	return []route{{
		method: http.MethodPost, path: "/triggers", summary: "Arm a rule that saves the recent past when a condition is met.",
		params: triggerParams(), status: http.StatusCreated, returns: trigger.Status{}, handle: addTrigger,
	}, {
		method: http.MethodGet, path: "/triggers", summary: "List the rules, with what each has done and its last error.",
		returns: triggerList{}, quick: true,
		handle: func(c *call) error { return c.reply(triggerList{c.server.triggers.List()}) },
	}, {
		method: http.MethodGet, path: "/triggers/{id}", summary: "One rule.",
		returns: trigger.Status{}, quick: true,
		handle: func(c *call) error {
			status, err := c.server.triggers.Get(c.pathValue("id"))
			if err != nil {
				return err
			}
			return c.reply(status)
		},
	}, {
		method: http.MethodDelete, path: "/triggers/{id}", summary: "Remove a rule. Its captures stay.",
		status: http.StatusNoContent,
		handle: func(c *call) error {
			if err := c.server.triggers.Delete(c.pathValue("id")); err != nil {
				return err
			}
			return c.replyEmpty()
		},
	}}
}

type triggerList struct {
	Triggers []trigger.Status `json:"triggers"`
}

func triggerParams() []param {
	params := []param{
		{name: "when", kind: conditionKind(), summary: "The condition, such as go.http/Request duration > 500ms. Required. Its provider is added to providers if it is missing. One on a duration adds go.sched to the default providers."},
		{name: "for", kind: durationKind(), summary: "Fire only once every event of the condition's type has met it for this long, as a counter that stays high does."},
		{name: "before", kind: durationKind(), def: trigger.DefaultBefore.String(), summary: "How much to keep from before the trouble began."},
		{name: "after", kind: durationKind(), def: trigger.DefaultAfter.String(), summary: "How long to go on recording before the capture is saved."},
		{name: "cooldown", kind: durationKind(), def: trigger.DefaultCooldown.String(), summary: "How long after a capture's end the rule stays quiet."},
		{name: "limit", kind: intKind(0, math.MaxInt32), def: strconv.Itoa(trigger.DefaultLimit), summary: "The number of captures after which the rule is done; 0 is no limit."},
	}
	for _, p := range sessionParams("") {
		if slices.Contains([]string{"providers", "name", "buffer", "retain"}, p.name) {
			params = append(params, p)
		}
	}
	return params
}

func addTrigger(c *call) error {
	when, filters := arg[*query.Condition](c, "when"), arg[[]pipe.Filter](c, "providers")
	if !c.given("providers") {
		filters, _ = parse.Providers(config.TriggerProviders(when)) // the defaults are well formed
	}
	status, err := c.server.arm(trigger.Rule{
		Name:     arg[string](c, "name"),
		Filters:  filters,
		When:     when,
		For:      arg[time.Duration](c, "for"),
		Before:   arg[time.Duration](c, "before"),
		After:    arg[time.Duration](c, "after"),
		Cooldown: arg[time.Duration](c, "cooldown"),
		Limit:    int(arg[int64](c, "limit")),
		Buffer:   arg[int64](c, "buffer"),
		Retain:   arg[int64](c, "retain"),
	})
	if err != nil {
		return err
	}
	c.locate(status.ID)
	return c.reply(status)
}

// arm adds a rule, having made sure that its session will see the condition's event.
func (s *Server) arm(rule trigger.Rule) (trigger.Status, error) {
	if rule.When != nil && rule.When.Role() != "" {
		// The role also takes providers that are declared later.
		all := pipe.ByRole(rule.When.Role())
		if !slices.ContainsFunc(rule.Filters, func(f pipe.Filter) bool { return f.Role() == all.Role() }) && !canOccur(rule.When, rule.Filters) {
			rule.Filters = append(slices.Clip(rule.Filters), all)
		}
	} else if rule.When != nil && !rule.When.Applies(event.LostSchema) && !canOccur(rule.When, rule.Filters) {
		for _, p := range eventpipe.Describe(pipe.Key{}) {
			own := pipe.Filter{Name: p.Name}
			named := slices.ContainsFunc(rule.Filters, func(f pipe.Filter) bool { return strings.EqualFold(f.Name, p.Name) })
			if !named && canOccur(rule.When, []pipe.Filter{own}) {
				rule.Filters = append(slices.Clip(rule.Filters), own)
			}
		}
		// A wildcard in both may be waiting for a provider that is declared later.
		patient := strings.Contains(rule.When.String(), "*") && strings.Contains(parse.FormatProviders(rule.Filters), "*")
		if !patient && !canOccur(rule.When, rule.Filters) {
			return trigger.Status{}, fault.Invalid.Errorf("when: the trigger would never see %s, since its providers do not take that event; check their levels and keywords", parse.Quote(rule.When.String()))
		}
	}
	return s.triggers.Add(rule)
}

// armConfigured arms the host's own rules. A mistake in one is an error. One that
// this machine cannot run is listed as stopped, and the rest of the server works.
func (s *Server) armConfigured() error {
	for _, rule := range s.config.Triggers {
		err := rule.When.Check(eventpipe.Describe(pipe.Key{}))
		if err == nil {
			_, err = s.arm(rule)
		}
		if err != nil && fault.KindOf(err) != fault.Invalid {
			log.Printf("diag: the trigger on %s is not armed: %v", rule.When, err)
			err = s.triggers.AddStopped(rule, err)
		}
		if err != nil {
			return fmt.Errorf("WithTrigger: %w", err)
		}
	}
	return nil
}
