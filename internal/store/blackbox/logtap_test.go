package blackbox

import (
	"fmt"
	"io"
	"log"
	"log/slog"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/diagpipe/diagpipe/internal/pipe"
	"github.com/diagpipe/diagpipe/internal/rt"
)

// bridge finds a line's source as zap's and zerolog's writers for the log package do.
type bridge struct{ to io.Writer }

func (b bridge) Write(line []byte) (int, error) {
	_, file, _, _ := runtime.Caller(3)
	_, err := fmt.Fprint(b.to, file)
	return len(line), err
}

func restoreLogAfter(t *testing.T) {
	logger, output, flags := slog.Default(), log.Writer(), log.Flags()
	t.Cleanup(func() {
		slog.SetDefault(logger)
		log.SetOutput(output)
		log.SetFlags(flags)
	})
}

func startTap() (remove func()) {
	quit := make(chan struct{})
	tap := tapLog(quit)
	<-tap.placed
	return func() { close(quit); <-tap.done }
}

func TestTapFollowsTheHostsOutput(t *testing.T) {
	restoreLogAfter(t)
	var noted []string
	defer pipe.SetLogJournal(func(line pipe.LogNote) { noted = append(noted, line.Message) })()
	var first, second strings.Builder
	log.SetFlags(0)
	log.SetOutput(os.Stderr)
	remove := startTap()
	logTo := func(output io.Writer, message string) {
		for log.SetOutput(output); asTap(log.Writer()) == nil; {
			time.Sleep(time.Millisecond)
		}
		slog.Error(message)
	}
	logTo(&first, "one")
	both := io.MultiWriter(log.Writer(), &second)
	logTo(both, "two")
	if remove(); !slices.Equal(noted, []string{"one", "two"}) || first.String() != "ERROR one\nERROR two\n" || second.String() != "ERROR two\n" || log.Writer() != both {
		t.Errorf("it noted %q, the host logged %q and %q, and is left with a %T", noted, &first, &second, log.Writer())
	}
}

func TestTapKeepsTheSourceOfTheHostsLines(t *testing.T) {
	for name, logTo := range map[string]func(io.Writer){
		"log":    log.SetOutput,
		"bridge": func(w io.Writer) { log.SetOutput(bridge{w}) },
		"slog": func(w io.Writer) {
			slog.SetDefault(slog.New(slog.NewTextHandler(w, &slog.HandlerOptions{AddSource: true})))
		},
	} {
		t.Run(name, func(t *testing.T) {
			restoreLogAfter(t)
			var logged strings.Builder
			log.SetFlags(log.Lshortfile)
			logTo(&logged)
			remove := startTap()
			log.Print("hello")
			if remove(); !strings.Contains(logged.String(), "logtap_test.go") {
				t.Errorf("the host's log has %q", &logged)
			}
		})
	}
}

func TestUsualOutputsAreTapped(t *testing.T) {
	restoreLogAfter(t)
	log.SetFlags(log.LstdFlags)
	slog.SetDefault(slog.New(slog.DiscardHandler))
	for output, want := range map[io.Writer]bool{os.Stderr: true, io.MultiWriter(os.Stderr): true, log.Writer(): true, io.Discard: false, bridge{}: rt.Fast} {
		if (new(logTap).tapFor(output) != nil) != want {
			t.Errorf("%T is tapped: %v", output, !want)
		}
	}
}
