package diaghttp

import (
	"reflect"

	"github.com/diagpipe/diagpipe/diag/poll"
	"github.com/diagpipe/diagpipe/internal/analysis/model"
	"github.com/diagpipe/diagpipe/internal/analysis/render"
	"github.com/diagpipe/diagpipe/internal/analysis/rules"
	"github.com/diagpipe/diagpipe/internal/death"
	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/fault"
	"github.com/diagpipe/diagpipe/internal/heap"
	"github.com/diagpipe/diagpipe/internal/memory"
	"github.com/diagpipe/diagpipe/internal/pipe"
	"github.com/diagpipe/diagpipe/internal/provider/gowall"
	"github.com/diagpipe/diagpipe/internal/store/capture"
	"github.com/diagpipe/diagpipe/internal/store/session"
	"github.com/diagpipe/diagpipe/internal/store/trigger"
	"github.com/diagpipe/diagpipe/internal/words"
)

// schemaNames are the names under components/schemas. Generated clients name their own types
// after them, so they are part of the API, whatever the Go types are called. A struct that is
// not listed is described where it is used, and so must not hold itself.
var schemaNames = map[reflect.Type]string{
	reflect.TypeFor[eventEntry]():              "EventEntry",
	reflect.TypeFor[fastPaths]():               "FastPaths",
	reflect.TypeFor[fieldEntry]():              "FieldEntry",
	reflect.TypeFor[limits]():                  "Limits",
	reflect.TypeFor[problem]():                 "Problem",
	reflect.TypeFor[providerEntry]():           "ProviderEntry",
	reflect.TypeFor[providerList]():            "ProviderList",
	reflect.TypeFor[recordingInfo]():           "RecordingInfo",
	reflect.TypeFor[sampleStatus]():            "SampleStatus",
	reflect.TypeFor[serverInfo]():              "ServerInfo",
	reflect.TypeFor[sessionList]():             "SessionList",
	reflect.TypeFor[stackFrame]():              "StackFrame",
	reflect.TypeFor[streamLine]():              "StreamLine",
	reflect.TypeFor[topicalNote]():             "TopicalNote",
	reflect.TypeFor[triggerList]():             "TriggerList",
	reflect.TypeFor[capture.Capture]():         "Capture",
	reflect.TypeFor[capture.Listing]():         "Listing",
	reflect.TypeFor[death.Death]():             "Death",
	reflect.TypeFor[death.Frame]():             "Frame",
	reflect.TypeFor[death.LogLine]():           "LogLine",
	reflect.TypeFor[death.Request]():           "Request",
	reflect.TypeFor[event.Process]():           "Process",
	reflect.TypeFor[event.Taken]():             "Taken",
	reflect.TypeFor[fault.Panics]():            "Panics",
	reflect.TypeFor[gowall.SnapshotStatus]():   "SnapshotStatus",
	reflect.TypeFor[gowall.Status]():           "WallStatus",
	reflect.TypeFor[gowall.Use]():              "Use",
	reflect.TypeFor[heap.Branch]():             "Branch",
	reflect.TypeFor[render.HeapHolder]():       "HeapHolder",
	reflect.TypeFor[heap.Memory]():             "HeapMemory",
	reflect.TypeFor[render.HeapReport]():       "HeapReport",
	reflect.TypeFor[memory.Usage]():            "Memory",
	reflect.TypeFor[model.CallEntry]():         "CallEntry",
	reflect.TypeFor[model.Earlier]():           "Earlier",
	reflect.TypeFor[model.Lane]():              "Lane",
	reflect.TypeFor[model.Part]():              "Part",
	reflect.TypeFor[model.Request]():           "ExplainRequest",
	reflect.TypeFor[model.RouteCount]():        "Route",
	reflect.TypeFor[pipe.Argument]():           "Argument",
	reflect.TypeFor[pipe.EngineStatus]():       "EngineStatus",
	reflect.TypeFor[pipe.Fallback]():           "Fallback",
	reflect.TypeFor[pipe.Omission]():           "Omission",
	reflect.TypeFor[poll.Status]():             "PollStatus",
	reflect.TypeFor[render.Cause]():            "Cause",
	reflect.TypeFor[render.Deadlock]():         "Deadlock",
	reflect.TypeFor[render.DescriptorGroup]():  "DescriptorGroup",
	reflect.TypeFor[render.DescriptorReport](): "DescriptorReport",
	reflect.TypeFor[render.Diagnosis]():        "DiagnoseReport",
	reflect.TypeFor[render.Entry]():            "Entry",
	reflect.TypeFor[render.Explanation]():      "Explanation",
	reflect.TypeFor[render.Finding]():          "Finding",
	reflect.TypeFor[render.GoroutineGroup]():   "GoroutinesGroup",
	reflect.TypeFor[render.GoroutineReport]():  "GoroutinesReport",
	reflect.TypeFor[render.Group]():            "Group",
	reflect.TypeFor[render.Link]():             "Link",
	reflect.TypeFor[render.Listing]():          "ExplainListing",
	reflect.TypeFor[render.Lock]():             "Lock",
	reflect.TypeFor[render.Report]():           "Report",
	reflect.TypeFor[render.ServiceInfo]():      "ServiceInfo",
	reflect.TypeFor[render.Unknown]():          "Unknown",
	reflect.TypeFor[render.Wait]():             "Wait",
	reflect.TypeFor[rules.Blame]():             "Culprit",
	reflect.TypeFor[rules.Culprit]():           "FindingCulprit",
	reflect.TypeFor[rules.Holder]():            "Holder",
	reflect.TypeFor[session.ProviderStatus]():  "ProviderStatus",
	reflect.TypeFor[session.Status]():          "RecordingStatus",
	reflect.TypeFor[trigger.Status]():          "TriggerStatus",
	reflect.TypeFor[words.Frame]():             "WordsFrame",
}
