__attribute__((visibility("hidden"))) int dispatch(int number)
{
    return number + 1;
}
