/* Linked with the whole of one library and what that declares, and never run. */
int main(void)
{
    return 0;
}
