package lockflow

import (
	"sync"
	"weak"
)

// maxSharedSites bounds what no account is charged for: usually half a megabyte, and two at most.
const maxSharedSites = 512

// sharedSites has the sites that any Analyzer has read. Each question has an Analyzer of its own, and
// most of the frames that it meets are those of the question before. A site is never changed.
type sharedSites struct {
	mu    sync.Mutex
	sites map[uintptr]*Site
}

// inUse is weak, so that the sites are freed with the last Analyzer.
var inUse struct {
	sync.Mutex
	shared weak.Pointer[sharedSites]
}

func joinSharedSites() *sharedSites {
	inUse.Lock()
	defer inUse.Unlock()
	s := inUse.shared.Value()
	if s == nil {
		s = &sharedSites{sites: map[uintptr]*Site{}}
		inUse.shared = weak.Make(s)
	}
	return s
}

func (s *sharedSites) get(returnAddress uintptr) *Site {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.sites[returnAddress]
}

func (s *sharedSites) put(returnAddress uintptr, site *Site) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.sites) == maxSharedSites {
		clear(s.sites)
	}
	s.sites[returnAddress] = site
}
