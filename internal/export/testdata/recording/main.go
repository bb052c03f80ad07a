// Recording writes a small recording to standard output, for the tests in e2e
// that open its exports in other programs. It holds 1 s of CPU samples.
package main

import (
	"log"
	"os"
	"time"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/format/nettrace"
	"github.com/diagpipe/diagpipe/internal/testkit/eventtest"
)

const hostile = "a;b \"q\"\n\x1b[31m</script><img src=x onerror=\"document.title='run'\"><!--"

func main() {
	src := eventtest.Read(
		eventtest.CPU(500*time.Millisecond, eventtest.Stack("main.hash", "main.checkout", "main.main")),
		eventtest.CPU(300*time.Millisecond, eventtest.Stack("main.hash", "main.search", "main.main")),
		eventtest.CPU(200*time.Millisecond, eventtest.Stack(hostile, "main.main")),
	)
	src.About.Notes, src.About.Process.Name = []event.Note{{Text: hostile}}, hostile
	if err := nettrace.Write(os.Stdout, src); err != nil {
		log.Fatal(err)
	}
}
