//go:build linux

package heap

import (
	"flag"
	"fmt"
	"strings"
	"testing"
	"time"
)

var (
	soakFor  = flag.Duration("soak", 10*time.Second, "how long TestSoak walks")
	soakHost = flag.String("planted", "", "a build of ./planted for TestSoak to use, in place of a plain one")
)

// TestSoak walks a heap that is being changed, collected and unmapped all the while. Freed
// objects are overwritten, and a read of a page that has been given back is a fault.
func TestSoak(t *testing.T) {
	if *soakHost == "" {
		*soakHost = build(t, "./planted", nil)
		defer func() { *soakHost = "" }()
	}
	h := start(t, []string{"GODEBUG=clobberfree=1,harddecommit=1"}, *soakHost)
	planted := h.tell("list", 4<<20)
	h.tell("churn", 0)
	var walks, whole, faulted, objects, missed int64
	for end := time.Now().Add(*soakFor); time.Now().Before(end); walks++ {
		// Some walks are cut short, and some come in pairs.
		r := h.heap([]string{"limit=1000", "limit=1000", "limit=1000&seconds=1ms", "timeout=2ms"}[walks%4])
		if r.Method != "walk" {
			t.Fatalf("walk %d was refused: %s", walks, r.Reason)
		}
		objects += r.FoundObjects
		if strings.Contains(fmt.Sprint(r.Notes), "went back to the system") {
			faulted++
		}
		if r.Partial || r.Seconds > 0 { // the list does not grow
			continue
		}
		whole++
		var chain int64
		for _, holder := range r.Holders {
			if holder.Root == "main.chain" {
				chain += holder.Bytes
			}
		}
		if !within10Percent(float64(chain), float64(planted)) {
			missed++
		}
	}
	t.Logf("%d requests, of which %d were checked and %d had faults; %d objects; the list was wrong in %d", walks, whole, faulted, objects, missed)
	// A stale pointer can lead into the list, but that takes a rare chance.
	if whole == 0 || missed*100 > whole {
		t.Errorf("the list that never changes was wrong in %d of %d whole walks", missed, whole)
	}
}
