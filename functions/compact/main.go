// Command compact is the Lambda function that merges segments, on a schedule and on request.
package main

import (
	"github.com/siltdb/silt/shared/app"
	"github.com/siltdb/silt/shared/app/function"
	"github.com/siltdb/silt/shared/app/maintainapp"
)

func main() {
	function.Start(func(a *app.App) (function.Job, error) {
		jobs := maintainapp.New(a)
		jobs.MountCompact()
		return jobs.CompactAll, nil
	})
}
