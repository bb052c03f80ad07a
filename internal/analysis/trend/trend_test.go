package trend

import (
	"math/rand/v2"
	"testing"
)

func seriesOf(values ...int64) (s Series) {
	for i, v := range values {
		s = append(s, Point{int64(i) * 1e9, v})
	}
	return s
}

func TestGrows(t *testing.T) {
	for name, c := range map[string]struct {
		series Series
		want   bool
	}{
		"a leak":                 {seriesOf(0, 10, 20, 30, 40, 50, 60, 70, 80, 90), true},
		"a leak, seldom seen":    {seriesOf(100, 150, 200), true},
		"a leak under noise":     {seriesOf(5, 18, 16, 39, 37, 58, 55, 79, 77, 96), true},
		"a leak in steps":        {seriesOf(0, 0, 30, 30, 60, 60, 90, 90, 120, 120), true},
		"a leak that began late": {seriesOf(7, 7, 7, 7, 7, 7, 17, 27, 37, 47, 57), true},
		"too little":             {seriesOf(0, 1, 2, 3, 4, 5), false},
		"too few readings":       {seriesOf(0, 100), false},
		"a warm-up":              {seriesOf(0, 30, 55, 75, 88, 95, 98, 100, 100, 101), false},
		"a burst that ends":      {seriesOf(0, 50, 100, 150, 200, 150, 100, 50, 30, 20), false},
		"a burst at the end":     {seriesOf(1, 1, 2, 2, 2, 2, 3, 3, 3, 300), false},
		"a pool that has filled": {seriesOf(0, 0, 0, 0, 64, 64, 64, 64, 64, 64), false},
	} {
		if got := c.series.Grows(10); got != c.want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}

func TestNoiseDoesNotGrow(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 10_000 {
		values := make([]int64, 40)
		for i := range values {
			values[i] = 100 + int64(10*random.NormFloat64())
		}
		if seriesOf(values...).Grows(50) {
			t.Fatalf("%v grows", values)
		}
	}
}

func TestAddKeepsTheShapeInBoundedRoom(t *testing.T) {
	var s Series
	for i := range int64(100_000) {
		if s = s.Add(i*1e9, i); len(s) > MaxPoints {
			t.Fatalf("%d points", len(s))
		}
	}
	for _, p := range s.Evenly(0, 99_999e9) {
		if behind := p.At/1e9 - p.Value; behind < 0 || behind > 5000 {
			t.Errorf("at %d s the value is %d", p.At/1e9, p.Value)
		}
	}
	if s.Change() != 99_999 {
		t.Errorf("it changed by %d", s.Change())
	}
}
