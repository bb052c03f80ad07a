package fileset

import (
	"path/filepath"

	"github.com/diagpipe/diagpipe/internal/store/blackbox"
)

// openRuns returns the runs in a black box's folder, or the one run whose directory dir is.
func (s *Set) openRuns(dir string) (found []Recording, err error) {
	runs, err := blackbox.Runs(dir, s.Budget)
	if err != nil {
		return nil, err
	}
	for _, run := range runs {
		found = append(found, s.keep(run, filepath.Join(dir, run.ID)))
	}
	if abs, err := filepath.Abs(dir); err == nil && len(runs) == 0 {
		siblings, _ := blackbox.Runs(filepath.Dir(abs), s.Budget) // most folders are not within a black box
		for _, run := range siblings {
			if run.ID == filepath.Base(abs) {
				found = append(found, s.keep(run, dir))
			} else {
				run.Close()
			}
		}
	}
	return found, nil
}

func (s *Set) keep(run *blackbox.Run, path string) Recording {
	s.closers = append(s.closers, run.Close)
	r := Recording{Capture: run.Capture, Source: run}
	r.File = path
	return r
}
