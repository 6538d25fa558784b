/* The calls by which a program sets, polls and listens to events. */
#include <stdlib.h>

#include "agent/opencl/opencl.h"
#include "agent/sync-objects.h"

typedef struct {
    void(CL_CALLBACK *function)(cl_event, cl_int, void *);
    void *data;
} Callback;

/* First, because the driver may run the waiting commands inside this call. */
Word opencl_set_user_event(const Entry *entry, Call *call, Word *arguments)
{
    cl_int status = (cl_int)arguments[1];
    if (status <= CL_COMPLETE)
        event_signal(arguments[0], status < 0);
    return opencl_forward(entry, call, arguments);
}

/* A stack does not always show that a driver's thread is in the program's code. */
static void CL_CALLBACK call_back(cl_event event, cl_int status, void *data)
{
    Callback callback = *(Callback *)data;
    Interruption interruption;
    free(data);
    call_interrupt(&interruption, (uintptr_t)callback.function);
    callback.function(event, status, callback.data);
    call_resume(&interruption);
}

Word opencl_set_callback(const Entry *entry, Call *call, Word *arguments)
{
    event_note_callback(arguments[0]);
    Callback *callback = arguments[2] ? malloc(sizeof(*callback)) : nullptr;
    if (callback) {
        *callback = (Callback){(void(CL_CALLBACK *)(cl_event, cl_int, void *))arguments[2],
                               (void *)arguments[3]};
        arguments[2] = (Word)call_back;
        arguments[3] = (Word)callback;
    }
    Word result = opencl_forward(entry, call, arguments);
    if ((cl_int)result != CL_SUCCESS)
        free(callback);
    return result;
}

Word opencl_get_event_info(const Entry *entry, Call *call, Word *arguments)
{
    Word result = opencl_forward(entry, call, arguments);
    const cl_int *status = (const cl_int *)arguments[3];
    if ((cl_int)result == CL_SUCCESS &&
        (cl_event_info)arguments[1] == CL_EVENT_COMMAND_EXECUTION_STATUS && status)
        call_note_poll(call, *status > CL_COMPLETE ? arguments[0] : 0);
    return result;
}
