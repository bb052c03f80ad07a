package queue

import (
	"sync"
	"testing"
)

func TestDrain(t *testing.T) {
	var workers sync.WaitGroup
	results := make(chan int)
	for i := range 2 {
		workers.Add(1)
		go work(i, results, &workers)
	}
	workers.Wait()
	close(results)
}

func work(job int, results chan<- int, workers *sync.WaitGroup) {
	defer workers.Done()
	results <- job
}
