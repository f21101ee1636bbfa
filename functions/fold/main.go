// Command fold is the Lambda function that folds the inbox, once a minute and on request.
package main

import (
	"github.com/siltdb/silt/shared/app"
	"github.com/siltdb/silt/shared/app/function"
	"github.com/siltdb/silt/shared/app/maintainapp"
	"github.com/siltdb/silt/shared/maintain"
)

func main() {
	function.Start(func(a *app.App) (function.Job, error) {
		jobs := maintainapp.New(a, maintain.Timing{})
		jobs.MountFold()
		return jobs.Scheduled(maintain.JobFold, function.Worker), nil
	})
}
