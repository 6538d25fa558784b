#include <vulkan/vulkan.h>

#include "helpers/query/query.h"

enum {
    MAX_LISTED = 256
};

static json_t *layers_json(void *loader)
{
    LOAD(loader, vkEnumerateInstanceLayerProperties);
    g_autofree VkLayerProperties *layers = g_new0(VkLayerProperties, MAX_LISTED);
    uint32_t count = MAX_LISTED;
    if (vkEnumerateInstanceLayerProperties_(&count, layers) < 0)
        count = 0;
    json_t *names = json_array();
    for (uint32_t i = 0; i < count; i++)
        json_array_append_new(names, json_text(layers[i].layerName));
    return names;
}

/* Vulkan has no platforms, so each device's driver stands for one. */
static json_t *driver_json(void *loader, VkPhysicalDevice device)
{
    LOAD(loader, vkGetPhysicalDeviceProperties);
    LOAD(loader, vkGetPhysicalDeviceProperties2);
    VkPhysicalDeviceDriverProperties driver = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_DRIVER_PROPERTIES,
        .driverName = "unnamed driver",
        .driverInfo = "unknown"};
    VkPhysicalDeviceProperties2 all = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2,
                                       .pNext = &driver};
    const VkPhysicalDeviceProperties *properties = &all.properties;
    vkGetPhysicalDeviceProperties_(device, &all.properties);
    if (properties->apiVersion >= VK_API_VERSION_1_2)
        vkGetPhysicalDeviceProperties2_(device, &all);
    const char *type = properties->deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU     ? "CPU"
                       : properties->deviceType == VK_PHYSICAL_DEVICE_TYPE_OTHER ? "other"
                                                                                 : "GPU";
    char *version = g_strdup_printf("%u.%u.%u", VK_API_VERSION_MAJOR(properties->apiVersion),
                                    VK_API_VERSION_MINOR(properties->apiVersion),
                                    VK_API_VERSION_PATCH(properties->apiVersion));
    return json_pack("{ss so so s[{so ss so}]}", "api", "Vulkan", "name",
                     json_text(driver.driverName), "version", json_text_take(version), "devices",
                     "name", json_text(properties->deviceName), "type", type, "driver",
                     json_text(driver.driverInfo));
}

json_t *query_vulkan(void)
{
    void *loader = dlopen("libvulkan.so.1", RTLD_NOW);
    LOAD(loader, vkCreateInstance);
    LOAD(loader, vkEnumeratePhysicalDevices);
    if (!loader || !vkCreateInstance_)
        return json_pack("{so}", "error",
                         json_text(loader ? "libvulkan.so.1 is no Vulkan loader"
                                          : "the loader cannot be loaded"));
    const VkApplicationInfo application = {.sType = VK_STRUCTURE_TYPE_APPLICATION_INFO,
                                           .apiVersion = VK_API_VERSION_1_2};
    const VkInstanceCreateInfo info = {.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
                                       .pApplicationInfo = &application};
    VkInstance instance;
    VkResult result = vkCreateInstance_(&info, nullptr, &instance);
    if (result != VK_SUCCESS && result != VK_ERROR_INCOMPATIBLE_DRIVER)
        return json_pack(
            "{so}", "error",
            json_text_take(g_strdup_printf("vkCreateInstance failed with error %d", result)));
    VkPhysicalDevice devices[MAX_LISTED];
    uint32_t count = MAX_LISTED;
    if (result != VK_SUCCESS || vkEnumeratePhysicalDevices_(instance, &count, devices) < 0)
        count = 0;
    json_t *drivers = json_array();
    for (uint32_t i = 0; i < count; i++)
        json_array_append_new(drivers, driver_json(loader, devices[i]));
    return json_pack("{so so}", "platforms", drivers, "layers", layers_json(loader));
}
