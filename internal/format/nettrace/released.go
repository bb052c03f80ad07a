package nettrace

import (
	"strings"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/parse"
)

// The first release stored no roles, no topics and no list of what a recording took.
// This file works them out from the names and sentences of that release, which can no
// longer change. Nothing else goes by them.

// firstSchemas are the schemas of that release that have a role.
var firstSchemas = []event.Schema{
	{Provider: "go.cpu", Name: "Sample", Role: event.RoleSample, Measure: event.MeasureCPU},
	{Provider: "go.http", Name: "Request", Role: event.RoleRequest},
	{Provider: "go.http", Name: "ClientRequest", Role: event.RoleCall},
	{Provider: "go.log", Name: "Log", Role: event.RoleLog},
	{Provider: "go.runtime", Name: "Counters", Role: event.RoleCounters},
	{Provider: "go.sched"},
	{Provider: "go.wall", Name: "Sample", Role: event.RoleSample, Measure: event.MeasureWall},
}

func setRoleByName(s *event.Schema) {
	for _, known := range firstSchemas {
		if known.Provider == s.Provider && known.Name == s.Name {
			s.Role, s.Measure = known.Role, known.Measure
		}
	}
}

// takenByName returns the built-in providers that a list of providers names.
func takenByName(providers string) (taken []event.Taken) {
	filters, _ := parse.Providers(providers) // a list that cannot be read names none
	for _, known := range firstSchemas {
		for _, f := range filters {
			if parse.NameMatches(f.Name, known.Provider) {
				taken = event.AddTakenSchema(taken, &known)
			}
		}
	}
	return taken
}

// firstTopics gives the topic of each sentence that a reader treats in its own way.
var firstTopics = []struct{ start, topic string }{
	{"CPU samples are taken by ", "go.cpu " + event.AspectEngine},
	{"Wall samples are taken by ", "go.wall " + event.AspectEngine},
	{"go.sched ", "go.sched"},
	{"The file was cut short", event.TopicCutShort},
	{"The recording ends early", event.TopicDamaged},
}

func topicByText(text string) string {
	for _, known := range firstTopics {
		if strings.HasPrefix(text, known.start) {
			return known.topic
		}
	}
	return ""
}
